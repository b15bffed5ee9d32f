"""The default segmenter against `light` on Endoscapes: test mIoU, and the CPU time of training.

    python -m benchmarks.segmenters FOLDER [dino] [dino-224] [light]

The lake and the results are kept in FOLDER, so that a rerun repeats no seed. `dino-224` is the size that
shares a pass with the default backbone.
"""

import json
import os
import sys
import time
from pathlib import Path
from statistics import mean

from surglake.extraction.masks import extract_masks
from surglake.heap import keep_freed_memory
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.scoring.segmenters import score_segmenters
from surglake.storage import Location
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake_schemas.settings.ingest import IngestSettings

DATASET, SEEDS = "endoscapes", range(3)
RECIPES = {"dino": {}, "dino-224": {"size_px": 224}, "light": {"architecture": "light"}}


def measure(lake, recipe, seed):
    request = Request("segmenter", DATASET, f"{recipe}-{seed}", overrides={**RECIPES[recipe], "seed": seed})
    started = time.process_time()
    segmenter = train(lake, make_plan(lake, request))
    return {"training_s": time.process_time() - started, **on_the_test_split(lake, DATASET, segmenter)}


def on_the_test_split(lake, dataset, segmenter):
    videos = lake.videos(dataset, "test")
    started = time.process_time()
    extract_masks(lake, dataset, segmenter, only=[video.video_id for video in videos])
    frame_ms = 1000 * (time.process_time() - started) / sum(video.frame_count for video in videos)
    [[scored]] = score_segmenters(lake, [[segmenter]], dataset, "test").recipes
    return {"frame_ms": frame_ms} | {name: 100 * value for name, value in scored.scores.summary.items()}


def main(folder, *recipes):
    keep_freed_memory()
    lake = Lake(folder / "lake")
    assert ingest(
        lake, Location.of(Path(os.environ["SURGLAKE_TEST_DATA"], DATASET)), DATASET, IngestSettings()
    ).ok
    for recipe in recipes or RECIPES:
        files = [folder / f"{recipe}-{seed}.json" for seed in SEEDS]
        for seed, file in zip(SEEDS, files, strict=True):
            if not file.exists():
                file.write_text(json.dumps(measure(lake, recipe, seed)))
        results = [json.loads(file.read_text()) for file in files]
        for name in results[0]:
            values = [result[name] for result in results]
            print(
                f"{recipe}, {name}: {mean(values):.1f} ({', '.join(f'{v:.1f}' for v in values)})", flush=True
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
