# kubectl apply -k infra/kuberay    (docs/clusters.md lists what must be there first)
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - settings.yaml
  - raycluster.yaml
  - service.yaml
images:
  - name: surglake
    newName: registry.example.org/surglake
    newTag: 0.1.0
