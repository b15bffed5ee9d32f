"""Ray's real autoscaler, whose nodes are processes on this machine, with a GPU group at zero."""

import os

import pytest
import yaml

from surglake_jobs.capacity import Need, require_room
from surglake_jobs.gpus import has_gpu
from surglake_jobs.nodes import live_nodes
from surglake_schemas.errors import UsageError
from tests.cluster_driver import driver_of
from tests.pretend_cards import environment_with
from tests.ray_nodes import RayNodes

HEAD_ID, HEAD_GROUP = "f" * 51 + "00000", "ray.head.default"


def configure(file, address, most_gpu_nodes):
    from ray.autoscaler._private.kuberay.autoscaling_config import _generate_legacy_autoscaling_config_fields

    node = {"CPU": 1, "GPU": 1, "object_store_memory": 100_000_000}
    provider = {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "gcs_address": address,
        **dict.fromkeys(["launch_multiple", "disable_node_updaters", "disable_launch_config_check"], True),
    }
    groups = {
        HEAD_GROUP: {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "gpu": {"resources": node, "node_config": {}, "min_workers": 0, "max_workers": most_gpu_nodes},
    }
    config = {"cluster_name": "test", "max_workers": 9, "idle_timeout_minutes": 60, "auth": {}}
    config |= _generate_legacy_autoscaling_config_fields()
    config |= {"provider": provider, "available_node_types": groups, "head_node_type": HEAD_GROUP}
    file.with_suffix(".new").write_text(yaml.safe_dump(config))
    os.replace(file.with_suffix(".new"), file)


def gpus_up():
    return sum(node.gpus for node in live_nodes())


@pytest.mark.acceptance
def test_a_gpu_group_grows_from_zero_up_to_its_limit(tmp_path):
    environment = {
        **environment_with("ok", tmp_path / "cards"),
        **dict.fromkeys(["RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"], HEAD_ID),
        "RAY_NODE_TYPE_NAME": HEAD_GROUP,
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
    }
    config, worker = tmp_path / "autoscaler.yaml", {"cpus": 1, "gpus": 1}
    nodes = RayNodes([0], environment, dashboard=False, head_options=[f"--autoscaling-config={config}"])
    configure(config, nodes.address, most_gpu_nodes=0)
    with nodes:
        with driver_of(nodes, tmp_path / "log") as driver:
            assert not driver.run(has_gpu)
            assert not driver.run(has_gpu) and not driver.warnings(), "A job asks once"

        configure(config, nodes.address, most_gpu_nodes=2)
        with driver_of(nodes, tmp_path / "log") as driver:
            assert driver.run(has_gpu) and driver.warnings("waiting for the autoscaler")
            with pytest.raises(UsageError, match=r"never fit.*will add no more"):
                driver.run(require_room, "It", Need("worker", 3, **worker))
            assert driver.run(gpus_up) == 1, "No node is started for what cannot run"

            driver.run(require_room, "It", Need("worker", 2, **worker))
            assert driver.warnings("add nodes for 1 worker with 1 GPU and 1 CPU")
            assert driver.run(gpus_up) == 2
