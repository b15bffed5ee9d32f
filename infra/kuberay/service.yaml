# The HTTP API and the review page, once infra/serve.yaml is deployed. Put an ingress with TLS in front of it.
apiVersion: v1
kind: Service
metadata:
  name: surglake-serve
spec:
  selector:
    ray.io/cluster: surglake
    ray.io/node-type: head
  ports:
    - name: http
      port: 8000
