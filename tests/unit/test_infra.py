"""What can be checked of the deployment files with no container engine."""

import tomllib
from importlib.metadata import version
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml

from surglake_serving.stages.environment import QUICK_CALLS

ROOT = Path(__file__).parents[2]
PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]


def load(name):
    return yaml.safe_load((ROOT / "infra" / name).read_text())


def test_a_job_and_the_image_take_the_wheels_packages_and_nothing_else():
    assert load("runtime-env.yaml") == {"py_modules": PACKAGES["packages"]}
    rules = (ROOT / "infra/Dockerfile.dockerignore").read_text().splitlines()
    admitted = [rule[1:] for rule in rules if rule.startswith("!")]
    assert "*" in rules
    assert [path for path in admitted if (ROOT / path).is_dir()] == PACKAGES["packages"]


def test_compose_opens_ports_only_to_its_own_machine():
    ports = [
        port for service in load("compose.yaml")["services"].values() for port in service.get("ports", [])
    ]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


@pytest.mark.parametrize("name", load("kuberay/kustomization.yaml")["resources"])
def test_manifests_fit_the_kubernetes_schemas(name):
    resources = [load(f"kuberay/{name}")]
    if resources[0]["kind"] == "RayCluster":
        cluster = resources[0]["spec"]
        assert cluster["rayVersion"] == version("ray")
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}}
        resources = [
            pod | group["template"] for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])
        ]
    for resource in resources:
        kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)


def without_unknown_fields(schema):
    """Kubernetes drops or refuses a field that a CRD does not list, whereas JSON Schema lets it pass."""
    if "properties" in schema:
        fields = {name: without_unknown_fields(field) for name, field in schema["properties"].items()}
        return schema | {"properties": fields, "additionalProperties": False}
    return schema | {"items": without_unknown_fields(schema["items"])} if "items" in schema else schema


@pytest.mark.acceptance
def test_the_cluster_fits_kuberays_own_definition(test_data):
    if not (file := test_data / "kuberay/ray.io_rayclusters.yaml").exists():
        pytest.skip(f"Copy KubeRay's ray-operator/config/crd/bases/{file.name} to {file.parent}")
    cluster, versions = load("kuberay/raycluster.yaml"), yaml.safe_load(file.read_text())["spec"]["versions"]
    [schema] = [v["schema"] for v in versions if f"ray.io/{v['name']}" == cluster["apiVersion"]]
    jsonschema.Draft4Validator(without_unknown_fields(schema["openAPIV3Schema"])).validate(cluster)


def test_frames_reach_only_workers_that_run_a_proxy_with_the_replicas_settings():
    serve = load("serve.yaml")
    assert load("kuberay/service.yaml")["spec"]["selector"]["ray.io/node-type"] == "worker"
    assert serve["proxy_location"] == "EveryNode"
    for group in load("kuberay/raycluster.yaml")["spec"]["workerGroupSpecs"]:
        [container] = group["template"]["spec"]["containers"]
        assert container["readinessProbe"]["httpGet"]["port"] == serve["http_options"]["port"]
    assert serve["controller_options"]["runtime_env"]["env_vars"].items() >= QUICK_CALLS.items()


def test_rays_own_autoscaler_reads_a_gpu_group_that_starts_at_zero():
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    cluster = load("kuberay/raycluster.yaml")
    cluster["metadata"]["namespace"] = "default"
    groups = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]
    assert cluster["spec"]["enableInTreeAutoscaling"] is True
    assert (groups["gpu"]["min_workers"], groups["gpu"]["resources"]["GPU"]) == (0, 1)
    assert groups["gpu"]["max_workers"] > 0 and groups["gpu"]["resources"]["CPU"] > 1
    assert not groups["headgroup"]["resources"]["CPU"] and "GPU" not in groups["cpu"]["resources"]


def test_only_the_gpu_profile_of_compose_needs_a_gpu():
    services = load("compose.yaml")["services"]
    with_cards = [name for name, service in services.items() if "nvidia" in str(service.get("deploy"))]
    assert [services[name].get("profiles") for name in with_cards] == [["gpu"]]
    assert not services["serve"]["depends_on"][with_cards[0]]["required"]
