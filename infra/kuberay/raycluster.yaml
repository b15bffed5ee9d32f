apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: surglake
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token
  # A job sizes itself to the nodes that are up when it starts, so the groups do not autoscale.
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
      dashboard-host: 0.0.0.0
    template:
      spec:
        securityContext: &unprivileged
          runAsNonRoot: true
        containers:
          - name: ray
            image: surglake
            envFrom: &settings
              - configMapRef: { name: surglake }
              - secretRef: { name: surglake-keys }
            ports:
              - { name: gcs-server, containerPort: 6379 }
              - { name: dashboard, containerPort: 8265 }
              - { name: serve, containerPort: 8000 }
            resources:
              limits: { cpu: "2", memory: 8Gi }
  workerGroupSpecs:
    - groupName: cpu
      replicas: 2
      minReplicas: 0
      maxReplicas: 64
      rayStartParams: {}
      template:
        spec:
          securityContext: *unprivileged
          containers:
            - name: ray
              image: surglake
              envFrom: *settings
              resources:
                limits: { cpu: "8", memory: 32Gi }
    - groupName: gpu
      replicas: 2
      minReplicas: 0
      maxReplicas: 64
      rayStartParams: {}
      template:
        spec:
          securityContext: *unprivileged
          tolerations:
            - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
          containers:
            - name: ray
              image: surglake
              envFrom: *settings
              env:
                # Where GKE mounts the driver.
                - { name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64 }
              resources:
                limits: { cpu: "8", memory: 32Gi, nvidia.com/gpu: "1" }
