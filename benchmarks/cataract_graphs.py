"""Phases from Cataract-1K's true masks, by five-fold cross-validation over its 20 surgeries.

    python -m benchmarks.cataract_graphs FOLDER [ROW ...] [--seeds 3]

Each seed has its own folds. A model sees only the 16 surgeries outside the fold that it is scored on; three
of them are a preset's val videos. The lake and the answers are kept in FOLDER, for a rerun.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold

from surglake.evaluation import score
from surglake.graphs.descriptor import describe
from surglake.inference.inputs import video_inputs
from surglake.inference.recognizer import Recognizer
from surglake.lake import Lake
from surglake.lake.stored_graphs import read_graphs
from surglake.timeline import phase_ids
from surglake_schemas.tables import GROUND_TRUTH, SCENE_GRAPHS
from tests.graph_chain import deletion_trials, extract, load, train

DATASET, FPS, FOLDS, VALIDATED = "cataract-1k", 0.2, 5, 3
SHOWN = ("accuracy", "jaccard", "edit", "ece")
TREES = {"trees": False, "trees-on-graphs": True}
PRESETS = ("default", "dsg")
SINGLE = {"folds": 1, "window_s": 30}
ABLATIONS = {
    "single": SINGLE,
    "static": {**SINGLE, "window": 1},
    **{f"no-{part}": {**SINGLE, part: False} for part in ("history", "position", "size", "time")},
}
"""Of one default network, which learns from all 16 surgeries and has no decoder."""


class Surgeries:
    def __init__(self, folder):
        self.folder, self.lake = folder, Lake(folder / "lake")
        if not self.lake.datasets():
            extract(load(self.lake, Path(os.environ["SURGLAKE_TEST_DATA"], DATASET), DATASET), None, DATASET)
        self.dataset = self.lake.dataset(DATASET)
        found = video_inputs(self.lake, DATASET, {SCENE_GRAPHS.name: GROUND_TRUTH})
        self.sources = {video: source for video, source in sorted(found.items()) if source.labels.phases}
        self.truths = {
            video: phase_ids(source.labels, source.grid()[1], self.dataset.phases)
            for video, source in self.sources.items()
        }

    def folds(self, seed):
        """For each, the videos to learn from in a random order, and those to score."""
        videos, random = np.array(list(self.sources)), np.random.default_rng(seed)
        for learnt, tested in KFold(FOLDS, shuffle=True, random_state=seed).split(videos):
            yield random.permutation(videos[learnt]).tolist(), videos[tested].tolist()

    def answers(self, row, seed):
        """By video: its phase ids and their confidences."""
        found = {}
        for fold, (learnt, tested) in enumerate(self.folds(seed)):
            file = self.folder / f"{row}-{seed}-{fold}.npz"
            if not file.exists():
                answer = self._trees if row in TREES else self._gcn
                np.savez(file, **dict(answer(row, seed, fold, learnt, tested)))
            found |= np.load(file)
        return found

    def _gcn(self, row, seed, fold, learnt, tested):
        splits = dict.fromkeys(learnt, "train") | dict.fromkeys(learnt[: VALIDATED * (row in PRESETS)], "val")
        self.lake.save_videos(
            [replace(video, split=splits.get(video.video_id, "test")) for video in self.lake.videos(DATASET)]
        )
        preset, settings = (row, {}) if row in PRESETS else ("default", ABLATIONS[row])
        model = train(self.lake, "gcn", f"{row}-{seed}-{fold}", preset, DATASET, seed=seed, **settings)
        recognizer = Recognizer(model)
        for video in tested:
            timeline = recognizer.run([self.sources[video].encoding(model)])
            yield video, (timeline.phase_ids, timeline.confidence)

    def _trees(self, row, seed, fold, learnt, tested):
        """How many features a split may see, and the size of a leaf, are chosen within `learnt`."""
        features = {video: self._features(video, TREES[row]) for video in (*learnt, *tested)}
        grid = {"max_features": ["sqrt", 0.3, 0.6], "min_samples_leaf": [1, 2]}
        search = GridSearchCV(
            ExtraTreesClassifier(40, random_state=seed), grid, cv=GroupKFold(3), refit=False
        )
        x, y = (np.concatenate([each[video] for video in learnt]) for each in (features, self.truths))
        search.fit(x, y, groups=np.repeat(learnt, [len(features[video]) for video in learnt]))
        trees = ExtraTreesClassifier(300, random_state=seed, **search.best_params_).fit(x, y)
        for video in tested:
            votes = trees.predict_proba(features[video])
            yield video, (trees.classes_[votes.argmax(1)], votes.max(1))

    def _features(self, video, reads_graphs):
        """Each class's area, running total and time since it was seen; then all else that a GCN is given."""
        count, graphs = len(self.dataset.classes), read_graphs(self.sources[video].stored[SCENE_GRAPHS.name])
        slots, now = describe(graphs, count).reshape(len(graphs), count, -1), np.arange(len(graphs))[:, None]
        areas = slots[:, :, -1]
        seen_at = np.maximum.accumulate(np.where(areas > 0, now, -np.inf))
        columns = [areas, (areas > 0).cumsum(0), (now - seen_at).clip(max=1000)]
        if reads_graphs:
            edges, centroids = slots[:, *np.triu_indices(count)], slots[:, :, -3:-1].reshape(len(graphs), -1)
            columns += [edges, centroids, np.pad(areas, ((1, 0), (0, 0)))[:-1], now]
        return np.hstack(columns)

    def summary(self, row, seed):
        answers = self.answers(row, seed)
        phases, confidences = ({video: pair[n] for video, pair in answers.items()} for n in (0, 1))
        return score(self.truths, phases, self.dataset.phases, fps=FPS, confidences=confidences).summary

    def deletion(self):
        """On one surgery of each of the first seed's folds."""
        self.answers("default", 0)
        trials = [
            deletion_trials(self.lake, self.lake.models.get(f"default-0-{fold}"), tested[0], DATASET)[0]
            for fold, (_, tested) in enumerate(self.folds(0))
        ]
        return np.mean(trials, axis=0)


def main():
    rows, parser = [*TREES, *PRESETS, *ABLATIONS, "deletion"], argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", nargs="*", default=rows, help=", ".join(rows))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    surgeries = Surgeries(arguments.folder)
    for row in arguments.rows:
        if row == "deletion":
            whole, top, drawn = surgeries.deletion()
            print(f"deletion: {whole:.2f} whole, {top:.2f} without top nodes, {drawn:.2f} without random")
            continue
        seeds = [surgeries.summary(row, seed) for seed in range(arguments.seeds)]
        means = (f"{name} {100 * np.mean([seed[name] for seed in seeds]):.2f}" for name in SHOWN)
        print(f"{row}:", *means, "| by seed", *(f"{seed['accuracy']:.1%}" for seed in seeds), flush=True)


if __name__ == "__main__":
    main()
