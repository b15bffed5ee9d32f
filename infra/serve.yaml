# serve deploy infra/serve.yaml --address http://HEAD:8265
#
# Every node needs surglake and the lake's credentials.
# Without SURGLAKE_TOKEN in their environment or named tokens in the lake, the gateways answer only requests from their own machine.
proxy_location: EveryNode
http_options:
  host: 0.0.0.0
  port: 8000

# The proxy would write a line for every frame.
logging_config: { enable_access_log: false }

# The proxies inherit these, which keep frames out of the object store and make each cost less.
# They apply only as Serve starts: if it is running without them, `serve shutdown` first.
controller_options:
  runtime_env:
    env_vars:
      RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD: "0"
      RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP: "0"
      RAY_max_direct_call_object_size: "8388608"
      RAY_SERVE_METRICS_EXPORT_INTERVAL_MS: "10000"

applications:
  - name: surglake
    route_prefix: /
    import_path: surglake_serving.ingress:build
    args:
      lake: s3://surglake/lake
      # Empty: every phase model that reads video. A name follows its live version; name@3 stays.
      models: []
      gateways: 2
      owners: 2
      # Only the stages that the models need are started. Each also takes `gpus` and `threads`.
      # Under load, features and segmentation grow from `replicas` to `max_replicas`.
      features: { replicas: 1, cpus: 0.25 }
      tcn: { replicas: 1, cpus: 0.1 }
      segmentation: { replicas: 1, cpus: 0.25 }
      graphs: { replicas: 1, cpus: 0.1 }
      gcn: { replicas: 1, cpus: 0.1 }
      background: { replicas: 1, cpus: 0.1 }
