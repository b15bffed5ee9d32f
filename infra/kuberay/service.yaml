# The HTTP API and the review page, once infra/serve.yaml is deployed. Put an ingress with TLS in front of it.
apiVersion: v1
kind: Service
metadata:
  name: surglake-serve
spec:
  selector:
    ray.io/cluster: surglake
    # Never the head, so that no frame passes through it. A worker is ready while it runs a proxy.
    ray.io/node-type: worker
  ports:
    - name: http
      port: 8000
