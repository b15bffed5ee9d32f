"""Suggested tool tags against random ones, leaving out each of cholec80-mini's five surgeries in turn.

    python -m benchmarks.tagging FOLDER [--seeds 1] [--phases-at 600] [--up-to 1200]

Cholec80's own tool labels stand in for the person who tags. The four other surgeries keep their phase labels,
and lose their tool labels. Each round goes through `suggest`, the tags table and the default recipe.
Lakes and scores are kept in FOLDER, so a rerun does only what is missing.
"""

import argparse
import json
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.leave_one_out import DATASET, open_lake
from surglake.evaluation.tools import score_tools
from surglake.extraction.features import extract_features
from surglake.extraction.predictions import extract_predictions
from surglake.heap import keep_freed_memory
from surglake.lake import Lake
from surglake.lake.samples import matrix
from surglake.scoring import score_model
from surglake.suggestions import suggest
from surglake.timeline import tool_presence
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake_schemas.records import Labels, Tag
from surglake_schemas.tables import FEATURES

ROUNDS = (200, 400, 600, 1200)
"""Tags in all, after each round."""
NONE, ALL = ("none", 0), ("all", 0)


def trained(lake, kind, name, seed=0, overrides=(), **parents):
    request = Request(kind, DATASET, name, "default", {**dict(overrides), "seed": seed}, parents)
    return train(lake, make_plan(lake, request))


class Fold:
    """One way of getting tool labels, with one surgery left out, in a lake of its own."""

    def __init__(self, folder, base, held_out, arm, seed):
        self.arm, self.seed, self.truth = arm, seed, base.labels.read(DATASET)
        path, videos = folder / f"{arm}-{held_out}-{seed}", base.videos(DATASET)
        self.test, self.tools = videos[held_out].video_id, base.dataset().tools
        if not path.exists():
            # No file of a lake is ever changed, so links will do.
            lake = Lake(
                shutil.copytree(base.root.path, part := path.with_suffix(".part"), copy_function=os.link)
            )
            splits = {held_out: "test", (held_out - 1) % len(videos): "val"}
            lake.save_videos([replace(video, split=splits.get(n, "train")) for n, video in enumerate(videos)])
            if arm != "all":
                lake.labels.ingest(
                    DATASET, {v: Labels(x.phases) for v, x in self.truth.items() if v != self.test}
                )
            part.rename(path)
        self.lake = Lake(path)

    def tag_up_to(self, total):
        count = total - sum(self.lake.tags.count(DATASET).values())
        if count <= 0:
            return
        if self.arm == "suggested":
            chosen = [(found.video_id, found.time_s) for found in suggest(self.lake, DATASET, count)]
        else:
            videos = [video for video in self.lake.videos(DATASET) if video.video_id != self.test]
            frames = [(video.video_id, float(n)) for video in videos for n in range(video.frame_count)]
            chosen = [frames[n] for n in np.random.default_rng(self.seed).permutation(len(frames))[:total]]
        tags = {}
        for video_id, time_s in chosen:
            [answer] = tool_presence(self.truth[video_id], np.array([time_s]), self.tools)
            said = (Tag(time_s, tool, bool(n)) for tool, n in zip(self.tools, answer, strict=True) if n >= 0)
            tags.setdefault(video_id, []).extend(said)
        self.lake.tags.load(DATASET, tags, "Cholec80")

    def spot(self, total, everywhere):
        """The spotter's scores for the test video. Without one, every frame scores the same."""
        self.tag_up_to(total)
        name = "plain" if self.arm == "none" else f"spotter-{total}"
        backbone = self.lake.models.newest().get(name) or trained(self.lake, "backbone", name, self.seed)
        extract_features(self.lake, DATASET, backbone, only=None if everywhere else [self.test])
        vectors = matrix(self.lake.current(FEATURES, DATASET, backbone.id)[self.test].read()["vector"])
        return backbone, vectors[:, : len(self.tools)] * (self.arm != "none")

    def accuracy(self, backbone):
        model = trained(self.lake, "tcn", f"phases-{backbone.manifest.name}", self.seed, backbone=backbone.id)
        extract_predictions(self.lake, DATASET, model, [self.test])
        return score_model(self.lake, model.id, DATASET).summary["accuracy"]


def measure(folder, base, held_out, seed, arm, total, with_phases):
    file = folder / f"{arm}-{held_out}-{seed}-{total}.json"
    result = json.loads(file.read_text()) if file.exists() else {}
    if not result or (with_phases and "accuracy" not in result):
        fold, started = Fold(folder, base, held_out, arm, seed), time.process_time()
        backbone, logits = fold.spot(total, everywhere=with_phases or arm == "suggested")
        spotted = time.process_time()
        result.setdefault("spotter_cpu_s", spotted - started)
        result["logits"] = logits.round(4).tolist()
        if with_phases:
            result |= {"accuracy": fold.accuracy(backbone), "phases_cpu_s": time.process_time() - spotted}
        file.write_text(json.dumps(result))
        print(
            file.stem,
            {name: round(value, 3) for name, value in result.items() if name != "logits"},
            flush=True,
        )
    return result


def report(base, results):
    """Average precision is over the five test videos together, so that each rare tool counts."""
    truth, tools = base.labels.read(DATASET), base.dataset().tools
    videos = base.videos(DATASET)
    presence = {
        n: tool_presence(truth[v.video_id], np.arange(v.frame_count), tools) for n, v in enumerate(videos)
    }
    table = {}
    for point, by_seed in results.items():
        scored = [
            score_tools(presence, {n: np.array(r["logits"]) for n, r in enumerate(folds)}, tools)
            for folds in by_seed
        ]
        accuracies = np.array([[r.get("accuracy", np.nan) for r in folds] for folds in by_seed]).mean(axis=0)
        by_video = np.mean([list(each.per_video.values()) for each in scored], axis=0)
        table[point] = (
            np.array([np.mean([each.mean for each in scored]), accuracies.mean()]),
            by_video,
            accuracies,
        )
    for (arm, total), (means, by_video, accuracies) in table.items():
        closed = (means - table[NONE][0]) / (table[ALL][0] - table[NONE][0])
        print(
            f"{arm:9} {total or '':4}  tool mAP {means[0]:.1%} (closes {closed[0]:.0%}; by video",
            *(f"{value:.1%}" for value in by_video),
            f")  accuracy {means[1]:.1%} (closes {closed[1]:.0%}; by video",
            *(f"{value:.1%}" for value in accuracies),
            ")",
        )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--up-to", type=int, default=ROUNDS[-1])
    parser.add_argument(
        "--random-at", type=int, nargs="*", default=ROUNDS, help="Random tags need no earlier round"
    )
    parser.add_argument(
        "--phases-at", type=int, nargs="*", default=ROUNDS, help="Where to train a phase model too"
    )
    options = parser.parse_args()
    keep_freed_memory()
    base = open_lake(options.folder, "default")
    extract_features(base, DATASET, trained(base, "backbone", "plain", overrides={"spot_tools": False}))
    rounds = [total for total in ROUNDS if total <= options.up_to]
    points = [
        NONE,
        *(("suggested", n) for n in rounds),
        *(("random", n) for n in rounds if n in options.random_at),
        ALL,
    ]
    results = {}
    for arm, total in points:
        with_phases = total in options.phases_at or (not total and bool(options.phases_at))
        results[arm, total] = [
            [measure(options.folder, base, held_out, seed, arm, total, with_phases) for held_out in range(5)]
            for seed in range(options.seeds)
        ]
    report(base, results)


if __name__ == "__main__":
    main()
