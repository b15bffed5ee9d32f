"""The next step for a dataset that no phase model has learnt from, as arguments for `surglake`."""

import re

from surglake.lake import Lake
from surglake_schemas.manifest import PHASE_KINDS
from surglake_schemas.tables import FEATURES, SCENE_GRAPHS, SampleTable


def next_for_dataset(lake: Lake, dataset: str) -> list[str]:
    names, has_frames = lake.dataset(dataset), bool(lake.frames(dataset))
    models = [bundle.manifest for bundle in lake.models.newest().values()]
    trained = {model.kind for model in models if model.dataset == dataset}

    def holds(table: SampleTable) -> bool:
        return any(stored.slot.dataset == dataset for stored in lake.samples.all(table))

    def train(kind: str, *options: str) -> list[str]:
        return ["train", kind, *options, "--dataset", dataset, "--name", f"{_as_model_name(dataset)}{kind}"]

    if names.phases and holds(SCENE_GRAPHS):
        return train("gcn")
    if names.phases and holds(FEATURES):
        return train("tcn")
    if has_frames and (names.phases or names.classes):
        kind = "backbone" if names.phases else "segmenter"
        if kind not in trained:
            return train(kind)
    if names.classes and not holds(SCENE_GRAPHS):
        return ["extract", "graphs", "--dataset", dataset]
    if names.phases and names.tools:
        return train("tcn", "--input", "tools")
    readers = [model for model in models if model.kind in PHASE_KINDS and model.parents]
    if has_frames and readers:
        return ["predict", "--dataset", dataset, "--model", max(readers, key=lambda m: m.created_at).name]
    return ["sql", f"FROM {'phase_durations' if names.phases else 'videos'}"]


def _as_model_name(dataset: str) -> str:
    """A dataset is named after its folder, and may have spaces and letters that a model's name may not."""
    return "".join(f"{word}-" for word in re.findall("[A-Za-z0-9]+", dataset[:80]))
