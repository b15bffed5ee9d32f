"""Recipes on Cholec80's tool labels, tested on videos 49-64: whole, started late, and with a gap.

python -m benchmarks.signals FOLDER [default] [offline] [tecno]
"""

import os
import sys
from statistics import mean

import numpy as np

from surglake.evaluation import score
from surglake.extraction.predictions import extract_predictions
from surglake.inference.encoding import Encoding
from surglake.inference.inputs import video_inputs
from surglake.inference.recognizer import Recognizer
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.scoring.models import score_models
from surglake.storage import Location
from surglake.timeline import phase_ids
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake_schemas.settings.ingest import IngestSettings

DATASET = "cholec80-signals"
RECIPES = {
    "default": ("default", {}),
    "offline": ("default", {"offline": True}),
    "tecno": ("tecno", {}),
}


def without_five_minutes(place):
    return lambda count: np.r_[: int(count * place) - 150, int(count * place) + 150 : count]


# The samples that are kept, and whether their times show what is missing.
CUTS = {
    "whole": (np.arange, False),
    "first quarter missing": (lambda count: np.arange(count // 4, count), False),
    "hidden cut halfway": (without_five_minutes(0.5), False),
    "known gap halfway": (without_five_minutes(0.5), True),
    "known gap at 30%": (without_five_minutes(0.3), True),
    "known gap at 70%": (without_five_minutes(0.7), True),
}
SHOWN = ("accuracy", "jaccard", "edit", "ece", "delay_s", "false_switches_per_hour")


def open_lake(folder, test_data):
    lake = Lake(folder)
    ingest(lake, Location.of(test_data) / DATASET, DATASET, IngestSettings())
    return lake


def scores_on_test(lake, model, cut, is_known):
    manifest, recognizer = model.manifest, Recognizer(model)
    truths, phases, confidences = {}, {}, {}
    for video_id, source in video_inputs(lake, DATASET, manifest.inputs).items():
        if source.video.split == "test":
            kept = cut(source.video.frame_count)
            times_s = source.grid()[1][kept] if is_known else None
            timeline = recognizer.run([Encoding(source.load(manifest)[kept])], times_s)
            truths[video_id] = phase_ids(source.labels, source.grid()[1], manifest.phases)[kept]
            phases[video_id], confidences[video_id] = timeline.phase_ids, timeline.confidence
    return score(truths, phases, manifest.phases, confidences=confidences).summary


def seed_models(lake, recipe):
    preset, settings = RECIPES[recipe]
    requests = (
        Request("tcn", DATASET, f"{recipe}-{seed}", preset, {**settings, "input": "tools", "seed": seed})
        for seed in range(3)
    )
    return [train(lake, make_plan(lake, request)) for request in requests]


def remaining_scores(lake):
    """What `evaluate` gives for the default recipe, as the mean of three seeds."""
    models = seed_models(lake, "default")
    for model in models:
        extract_predictions(
            lake, DATASET, model, [v.video_id for v in lake.videos(DATASET) if v.split == "test"]
        )
    summary = score_models(lake, [models], DATASET, "test", "strict").summary
    return {name: value for name, value in summary.items() if name.startswith(("remaining", "clock"))}


def seed_scores(lake, recipe):
    """For each cut, the summary of each of three seeds."""
    models = seed_models(lake, recipe)
    return {name: [scores_on_test(lake, model, *cut) for model in models] for name, cut in CUTS.items()}


def main(folder, *recipes):
    lake = open_lake(folder, os.environ["SURGLAKE_TEST_DATA"])
    for recipe in recipes or RECIPES:
        if recipe == "default":
            print(f"{recipe}, remaining time:", remaining_scores(lake), flush=True)
        for cut, seeds in seed_scores(lake, recipe).items():
            means = (f"{name} {mean(seed[name] for seed in seeds):.4f}" for name in SHOWN)
            print(f"{recipe}, {cut}:", *means, [round(seed["accuracy"], 4) for seed in seeds], flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
