"""One timestamp drawn at random inside each phase of Cholec80 videos 1-48, against their full labels.

python -m benchmarks.timestamps FOLDER [SEEDS] [full]
python -m benchmarks.timestamps images LAKE

The default recipe reads tool labels, and is scored on videos 49-64. `full` trains on the full labels too.
`images` says how many inferred phases are right, in a labelled lake with a tool spotter's features.
"""

import os
import shutil
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.signals import CUTS, DATASET, SHOWN, open_lake, scores_on_test
from surglake.inference.inputs import video_inputs
from surglake.lake import Lake
from surglake.readers import read_labels
from surglake.reporting.spreadsheet import csv_text
from surglake.run_lengths import Runs
from surglake.storage import Location
from surglake.timeline import phase_ids
from surglake.training.data.sequences import labelled_sequences
from surglake.training.data.timestamps import fill_between
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train

LAST_CLICKED = "video48"


def with_timestamps(folder, source, truths, seed):
    """A copy of the dataset in which only the test videos keep their phase files."""
    shutil.copytree(source, folder / DATASET, copy_function=shutil.copyfile, dirs_exist_ok=True)
    random, rows = np.random.default_rng(seed), [("video", "inside_s", "phase")]
    for video_id in (video_id for video_id in truths if video_id <= LAST_CLICKED):
        (folder / DATASET / "phase_annotations" / f"{video_id}-phase.txt").unlink()
        rows += [(video_id, int(random.uniform(a, b)), name) for a, b, name, _ in truths[video_id].phases]
    (folder / DATASET / "timestamps.csv").write_text(csv_text(rows))
    return open_lake(folder / "lake", folder)


def inferred_accuracy(lake, manifest, truths):
    sources = list(video_inputs(lake, DATASET, manifest.inputs).values())
    return np.mean(
        [
            np.mean(
                s.targets == phase_ids(truths[s.source.video.video_id], s.source.grid()[1], manifest.phases)
            )
            for split in ("train", "val")
            for s in labelled_sequences(sources, manifest, split)
        ]
    )


def on_images(folder, draws=20):
    lake = Lake(folder)
    record, videos = lake.dataset(), list(lake.arrays().values())
    truths, tools = [video.phases[video.phases >= 0] for video in videos], len(record.tools)
    features = [video.features[video.phases >= 0] for video in videos]
    unlabelled, right = [np.full(len(ids), -1) for ids in truths], defaultdict(list)
    fill = partial(fill_between, unlabelled, phase_count=len(record.phases), fps=lake.videos()[0].fps)
    for seed in range(100, 100 + draws):  # The design was chosen on lower seeds.
        random = np.random.default_rng(seed)
        at = [random.integers(*Runs.of(ids)[:2]) for ids in truths]
        clicks = [
            np.where(np.isin(np.arange(len(ids)), t), ids, -1) for ids, t in zip(truths, at, strict=True)
        ]
        guesses = {
            "halfway": [
                ids[t][np.searchsorted((t[1:] + t[:-1]) / 2, np.arange(len(ids)))]
                for ids, t in zip(truths, at, strict=True)
            ],
            "features": fill(clicks, lambda n: features[n][:, tools:]),
            "with the spotter": fill(clicks, features.__getitem__, spotted_tools=tools),
        }
        for name, guess in guesses.items():
            right[name] += [np.mean(ours == ids) for ours, ids in zip(guess, truths, strict=True)]
    print(*(f"{name} {np.mean(shares):.4f}" for name, shares in right.items()), sep="\n")


def main(folder, seeds="3", full=None):
    test_data = Path(os.environ["SURGLAKE_TEST_DATA"])
    truths = {v: found.labels for v, found in read_labels(Location.of(test_data / DATASET)).videos.items()}
    for seed in range(int(seeds)):
        lakes = {"timestamps": with_timestamps(Path(folder, str(seed)), test_data / DATASET, truths, seed)}
        lakes |= {"full labels": open_lake(Path(folder, "full"), test_data)} if full else {}
        for name, lake in lakes.items():
            request = Request("tcn", DATASET, f"seed-{seed}", "default", {"input": "tools", "seed": seed})
            model = train(lake, make_plan(lake, request))
            scores = scores_on_test(lake, model, *CUTS["whole"])
            targets = f"targets right {inferred_accuracy(lake, model.manifest, truths):.4f}"
            print(f"{name}, seed {seed}:", targets, *(f"{s} {scores[s]:.4f}" for s in SHOWN), flush=True)


if __name__ == "__main__":
    on_images(*sys.argv[2:]) if sys.argv[1] == "images" else main(*sys.argv[1:])
