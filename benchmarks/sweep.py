"""A 16-trial sweep against a Ray Train trainer for each trial, two at a time.

Both train the same TCNs on the real tool labels of 40 surgeries, with the same loop. The baseline trains
each to its end.
"""

import os
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from pydantic_core import from_json

from benchmarks.measuring import measure, report, surglake
from surglake.lake import Lake
from surglake.training import runs
from surglake.training.plan import Request, make_plan
from surglake_jobs.cluster import connect
from tests.graph_chain import load

TRIALS, TIMED_TRIALS = 16, 4
CASES = {1: [1], 10: [10, None]}
"""By the epochs of a trial, each --min-epochs to try. None is the default, which stops poor trials early."""
SPACE = "learning_rate = { low = 5e-4, high = 5e-3, log = true }"


def ours(lake, folder, epochs, min_epochs):
    (folder / "space.toml").write_text(f"epochs = {epochs}\n{SPACE}")
    search = ["--space", folder / "space.toml", "--trials", TRIALS]
    search += ["--min-epochs", min_epochs] if min_epochs else []
    swept = surglake(lake, "tune", "tcn", "--preset=tecno", "--input=tools", *search, "--json")
    return swept._replace(result=from_json(swept.result)["trials"])


def with_a_trainer(folder, run):
    """TorchTrainer's base class, which is quicker by the process group that a lone worker has no use for."""
    from ray.train import RunConfig, ScalingConfig
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    DataParallelTrainer(
        lambda: run.work(),
        scaling_config=ScalingConfig(num_workers=1, resources_per_worker={"CPU": 1}),
        run_config=RunConfig(name=uuid.uuid4().hex, storage_path=str(folder)),
    ).fit()


def usual(lake, folder, epochs, trials):
    request = Request("tcn", "signals", "usual", "tecno", {"input": "tools", "epochs": epochs})

    def val_score(trial):
        named = replace(request, name=f"t{trial['trial']}", overrides=request.overrides | trial["settings"])
        return runs.train(lake, make_plan(lake, named), partial(with_a_trainer, folder)).manifest.val_score

    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(val_score, trials))


def main(folder):
    lake = load(Lake(folder / "lake"), Path(os.environ["SURGLAKE_TEST_DATA"], "cholec80-signals"), "signals")
    sweeps = {epochs: [ours(lake, folder, epochs, first) for first in CASES[epochs]] for epochs in CASES}
    ray_start_s = measure(connect).seconds
    for module in (
        "ray.train",
        "surglake.training.tasks.temporal_plan",
    ):  # The baseline is not charged for these.
        import_module(module)
    for epochs, (whole, *early) in sweeps.items():
        assert [trial["epochs"] for trial in whole.result] == [epochs] * TRIALS
        timed = whole.result[:: TRIALS // TIMED_TRIALS]
        baseline = measure(usual, lake, folder, epochs, timed).scaled(TRIALS / TIMED_TRIALS)
        for score, trial in zip(baseline.result, timed, strict=True):
            assert abs(score - trial["val_score"]) < 0.01
        baseline = baseline._replace(seconds=baseline.seconds + ray_start_s)
        for swept in (whole, *early):
            scores = [trial["val_score"] for trial in swept.result if trial["status"] == "finished"]
            stopped = f"{TRIALS - len(scores)} stopped early"
            report(
                f"A {TRIALS}-trial sweep, epochs = {epochs}, {stopped}, whole process",
                baseline,
                swept,
                f"best score {max(scores):.3f}; the baseline is timed on {TIMED_TRIALS} trials and scaled",
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
