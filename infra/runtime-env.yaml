# From the root of a checkout:
#   ray job submit --runtime-env infra/runtime-env.yaml -- surglake train ...
#
# The job then runs this checkout's code in place of the nodes' own. Only these five packages travel,
# so no lake, video or .venv can. Keep keys out of this file: Ray's dashboard shows it.
py_modules:
  - schemas/surglake_schemas
  - platform/surglake
  - jobs/surglake_jobs
  - jobs/surglake_cli
  - serving/surglake_serving
