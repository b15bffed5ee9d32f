"""A sweep against the usual way on Ray Train: a trainer for each configuration, on a Ray that is already up.

Both train the same TCNs, for all their epochs, on the real tool labels in SURGLAKE_TEST_DATA.
"""

import os
import tempfile
import time
from dataclasses import replace

from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.storage import Location
from surglake.training.plan import Request
from surglake_jobs.cluster import connect
from surglake_jobs.train import train
from surglake_jobs.tune import tune
from surglake_schemas.settings.ingest import IngestSettings

TRIALS, EPOCHS = 4, 3
SPACE = {"learning_rate": {"low": 5e-4, "high": 5e-3, "log": True}}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        lake = Lake(scratch)
        ingest(
            lake, Location.of(os.environ["SURGLAKE_TEST_DATA"]) / "cholec80-signals", "d", IngestSettings()
        )
        request = Request("tcn", "d", "tuned", "tecno", {"input": "tools", "epochs": EPOCHS})
        connect()

        started = time.perf_counter()
        trials = tune(lake, request, SPACE, TRIALS, first_rung=EPOCHS).sweep.trials.values()
        ours_s, started = time.perf_counter() - started, time.perf_counter()
        for trial in trials:
            model = train(
                lake, replace(request, name="usual", overrides={**request.overrides, **trial.settings})
            )
            assert abs(model.manifest.val_score - trial.val_score) < 0.01
        usual_s = time.perf_counter() - started
    print(
        f"{TRIALS} trials: tune {ours_s:.1f} s, a trainer for each {usual_s:.1f} s: {usual_s / ours_s:.1f}x"
    )


if __name__ == "__main__":
    main()
