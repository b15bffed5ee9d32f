"""What to do next with a dataset that no phase model has learnt from, or with a new version of a model."""

import re

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.lake.registry import Registry
from surglake_schemas.tables import FEATURES, SCENE_GRAPHS, SampleTable


def awaiting_promotion(registry: Registry) -> list[Bundle]:
    """The newest version of each phase model, if it has never been live. One that was rolled back has."""
    history = registry.history()
    return [
        bundle
        for bundle in registry.residents().values()
        if bundle.manifest.is_phase_model and not history.was_live(bundle)
    ]


def next_for_dataset(lake: Lake, dataset: str) -> list[str]:
    """As arguments for `surglake`."""
    names, has_frames = lake.dataset(dataset), bool(lake.frames(dataset))
    models = [bundle.manifest for bundle in lake.models.residents().values()]
    trained = {model.role for model in models if model.dataset == dataset}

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
    readers = [model for model in models if model.is_phase_model and model.parents]
    if has_frames and readers:
        return ["predict", "--dataset", dataset, "--model", max(readers, key=lambda m: m.created_at).name]
    return ["sql", f"FROM {'phase_durations' if names.phases else 'videos'}"]


def _as_model_name(dataset: str) -> str:
    """A dataset is named after its folder, and may have spaces and letters that a model's name may not."""
    return "".join(f"{word}-" for word in re.findall("[A-Za-z0-9]+", dataset[:80]))
