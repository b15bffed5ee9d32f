"""What a user gets by default, as whole processes: `fit` on cholec80-mini, and `predict` with that model.

python -m benchmarks.default_recipe [--beside CHECKOUT]

`predict`'s baseline is ffmpeg to JPEG, then eager fp32 ResNet50, timed on a tenth of the video. `--beside`
names a checkout of another commit, whose `fit` and short `predict` are timed too.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.footage import write_footage
from benchmarks.inference import SHORT_VIDEO_S, lengthened, usual_way
from benchmarks.measuring import report, surglake
from surglake.lake import Lake

BASELINE_BATCH, SCALE = 2, 10


def fit_and_clip(name, lake, clip):
    mini = Path(os.environ["SURGLAKE_TEST_DATA"], "cholec80-mini")
    fitted = surglake(lake, "fit", mini, "--name", "chole", "--json")
    accuracy = json.loads(fitted.result)["summary"]["accuracy"]
    print(f"{name}, fit: {fitted.seconds:.0f} s; peak {fitted.peak_mb:.0f} MB; accuracy {accuracy:.1%}")
    runs = [surglake(lake, "predict", clip, "--model", "chole") for _ in range(5)]
    seconds = median(run.seconds for run in runs)
    print(f"{name}, ten seconds of 1080p: {seconds:.2f} s; peak {runs[-1].peak_mb:.0f} MB", flush=True)


def main(folder, beside):
    lake, clip = Lake(folder / "lake"), write_footage(folder / "clip.mp4", "1080p", 10)
    fit_and_clip("This checkout", lake, clip)
    if beside:
        roots = os.pathsep.join(
            str(beside.resolve() / root) for root in ("schemas", "platform", "jobs", "serving")
        )
        with patch.dict(os.environ, PYTHONPATH=roots):
            fit_and_clip(beside.name, Lake(folder / "other"), clip)
    made = surglake(lake, "quantize", "chole")
    print(f"quantize: {made.seconds:.0f} s; {made.result.strip()}", flush=True)
    for resolution, short_s in SHORT_VIDEO_S.items():
        short, long = (
            write_footage(folder / f"{resolution}-{n}.mp4", resolution, n * short_s) for n in (1, SCALE)
        )
        baseline = usual_way(short, BASELINE_BATCH, "jpg")
        for video, factor, model in (
            (short, 1, "chole"),
            (long, SCALE, "chole"),
            (long, SCALE, "chole-int8"),
        ):
            ours = surglake(lake, "predict", video, "--model", model, "--out", folder / "phases.csv")
            report(f"predict {resolution}, {factor * short_s} s, {model}", lengthened(baseline, factor), ours)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().beside)
