"""The default recipe against TeCNO's, leaving out each of cholec80-mini's five surgeries in turn.

    python -m benchmarks.leave_one_out FOLDER [default] [phases-alone] [offline] [tecno]

The lakes are kept in FOLDER, so that a rerun repeats no backbone and no extraction. In each fold the video
before the held-out one is the validation video, and the other three are the training videos.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path
from statistics import mean

from surglake.extraction.features import extract_features
from surglake.extraction.predictions import extract_predictions
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.scoring import score_model
from surglake.storage import Location
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake_schemas.settings.ingest import IngestSettings

DATASET = "cholec80-mini"
SHOWN = ("accuracy", "jaccard", "edit", "ece")
RECIPES = {
    "default": ("default", {}, {}),
    "phases-alone": ("default", {"spot_tools": False}, {}),
    "offline": ("default", {}, {"offline": True}),
    "tecno": ("tecno", {"epochs": 3}, {}),
}


def open_lake(folder, recipe):
    lake = Lake(Path(folder) / RECIPES[recipe][0])
    if not lake.datasets():
        ingest(lake, Location.of(os.environ["SURGLAKE_TEST_DATA"]) / DATASET, DATASET, IngestSettings())
    return lake


def fold_models(lake, recipe, held_out, seeds=3):
    preset, backbone_settings, tcn_settings = RECIPES[recipe]
    videos = lake.videos(DATASET)
    splits = {held_out: "test", (held_out - 1) % len(videos): "val"}
    lake.save_videos([replace(video, split=splits.get(n, "train")) for n, video in enumerate(videos)])

    def trained(kind, name, overrides, **parents):
        return train(lake, make_plan(lake, Request(kind, DATASET, name, preset, overrides, parents)))

    spots = backbone_settings.get("spot_tools", True)
    backbone = trained("backbone", f"fold{held_out}" if spots else "plain", backbone_settings)
    extract_features(lake, DATASET, backbone)
    for seed in range(seeds):
        yield trained(
            "tcn", f"{recipe}-{held_out}-{seed}", {**tcn_settings, "seed": seed}, backbone=backbone.id
        )


def fold_scores(lake, recipe, held_out):
    for model in fold_models(lake, recipe, held_out):
        extract_predictions(lake, DATASET, model, [lake.videos(DATASET)[held_out].video_id])
        yield score_model(lake, model.id, DATASET).summary


def main(folder, *recipes):
    for recipe in recipes or RECIPES:
        lake = open_lake(folder, recipe)
        scores = []
        for held_out in range(5):
            scores += (seeds := list(fold_scores(lake, recipe, held_out)))
            print(
                f"{recipe} video0{held_out + 1}:", *(f"{seed['accuracy']:.1%}" for seed in seeds), flush=True
            )
        print(
            f"{recipe}:", *(f"{name} {mean(seed[name] for seed in scores):.4f}" for name in SHOWN), flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
