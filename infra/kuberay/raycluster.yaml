apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: surglake
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    # Only this version tells a job that it will never get what it asks for.
    version: v2
    # A GPU node outlasts the steps of a `fit` that need none.
    idleTimeoutSeconds: 600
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
            resources:
              limits: { cpu: "2", memory: 8Gi }
  workerGroupSpecs:
    - groupName: cpu
      replicas: 1
      minReplicas: 1
      maxReplicas: 16
      rayStartParams: {}
      template:
        spec:
          securityContext: *unprivileged
          containers:
            - name: ray
              image: surglake
              envFrom: *settings
              # Serve starts a proxy only beside replicas. A worker without one still runs jobs.
              readinessProbe: &has_proxy
                httpGet: { path: /-/healthz, port: 8000 }
                periodSeconds: 2
              resources:
                limits: { cpu: "8", memory: 32Gi }
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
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
              readinessProbe: *has_proxy
              resources:
                limits: { cpu: "8", memory: 32Gi, nvidia.com/gpu: "1" }
