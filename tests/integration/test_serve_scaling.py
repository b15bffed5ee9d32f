"""What a server reserves, and how it grows, on a Ray with one logical GPU. Each step is a process."""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.pretend_cards import environment_with

pytestmark = pytest.mark.acceptance


def reserving(lake):
    from surglake_jobs.cluster import connect

    connect()
    import ray

    from surglake.lake import Lake
    from surglake_schemas.errors import UsageError
    from surglake_schemas.settings.serve import ServeSettings
    from surglake_serving.catalog import choose_models
    from surglake_serving.stages.deployments import bind_stages, deploy_stages
    from surglake_serving.stages.gpu_loans import on_borrowed_gpu

    models, found = choose_models(Lake(lake), ["phases"]), {}
    found["held"] = {need.name: need.gpus for need in bind_stages(ServeSettings(lake=lake), models)[1]}
    with pytest.raises(UsageError) as refused:
        deploy_stages(ServeSettings(lake=lake, features={"replicas": 4, "gpus": 0.5}), models)
    found["refusal"] = str(refused.value)
    found["on a free card"] = on_borrowed_gpu(0.25, None, ray.get_gpu_ids, list)
    assert ray.util.placement_group([{"GPU": 1}]).wait(60), "The share was not given back"
    found["beside training"] = on_borrowed_gpu(0.25, None, ray.get_gpu_ids, list)
    return found


def growing():
    from surglake_jobs.cluster import connect

    connect()
    from ray import serve

    from surglake_schemas.settings.serve import ImageStageSettings
    from surglake_serving.stages.batching import Batcher
    from surglake_serving.stages.deployments import replica_options

    @serve.deployment(
        max_ongoing_requests=1000,
        ray_actor_options={"num_cpus": 0},
        **replica_options(ImageStageSettings(max_replicas=2), 0),
    )
    class Sleeper:
        async def __call__(self, frames):
            await asyncio.sleep(0.5)
            return [os.getpid()] * len(frames)

    async def replicas_that_answer(handle):
        batcher, pids, deadline = Batcher(handle.remote, 8, 2), set(), time.monotonic() + 180

        async def room():
            while len(pids) < 2 and time.monotonic() < deadline:
                pids.add(await batcher.submit(b"frame"))

        await asyncio.gather(*(room() for _ in range(30)))
        return len(pids)

    serve.start(proxy_location="Disabled")
    return asyncio.run(replicas_that_answer(serve.run(Sleeper.bind(), route_prefix=None)))


def drive(environment, *arguments):
    command = [sys.executable, "-m", "tests.integration.test_serve_scaling", *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=Path(__file__).parents[2], env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stderr


def test_a_server_holds_only_the_share_that_it_uses_and_refuses_what_cannot_fit(phantom_lake, tmp_path):
    found, said = drive(environment_with("ok", tmp_path), "reserving", phantom_lake.root)
    assert found["held"] == {"features replica": 0.25, "tcn replica": 0, "background replica": 0}
    assert "4 features replicas" in found["refusal"] and "can never fit" in found["refusal"]
    assert (len(found["on a free card"]), found["beside training"]) == (1, [])
    assert said.count("this analysis runs on the CPU") == 1


def test_an_image_stage_gains_a_replica_under_load_and_the_batcher_uses_it():
    assert drive({}, "growing")[0] == 2


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
