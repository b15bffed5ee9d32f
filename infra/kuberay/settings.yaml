apiVersion: v1
kind: ConfigMap
metadata:
  name: surglake
data:
  SURGLAKE_LAKE: s3://surglake/lake
  # On AWS itself, remove this line.
  AWS_ENDPOINT_URL: https://s3.example.org
