"""Which command to run next, as arguments for `surglake`."""

import re

from surglake.lake import Lake
from surglake.status import Status, name_of
from surglake.upkeep.check import remake_command
from surglake_schemas.manifest import Manifest
from surglake_schemas.tables import FEATURES, PREDICTIONS, SCENE_GRAPHS, SampleTable


def next_command(lake: Lake, status: Status) -> list[str]:
    """The earliest step in the chain that has work to do."""
    if not status.datasets:
        return ["demo"]
    newest = lake.models.newest()
    steps = [(-1, damage.mend) for damage in status.damage]
    for model in (model for model in status.models if model.stale):
        name = name_of(model.model)
        if not (quantized := newest[name].manifest.quantized):
            again = ["train", model.kind, "--dataset", model.dataset, "--name", name, "--like", model.model]
            again += _same_sources(lake, newest[name].manifest)
            steps.append((2 if newest[name].manifest.is_phase_model else 0, again))
        elif newest[name].manifest.is_phase_model:
            steps.append((5, ["quantize", name_of(quantized.source), "--name", name]))
    for found in status.tables:
        if found.stale or found.missing:
            command = remake_command(found.table, found.dataset, found.source)
            steps.append((3 if found.table == PREDICTIONS.name else 1, command))
    for scored in status.stale_scores:
        chosen = (
            f"--{name}={scored[name]}" for name in ("dataset", "split", "protocol") if scored[name] != "miou"
        )
        steps.append((4, ["evaluate", scored["model"], *chosen]))
    steps += [(6, ["models", "promote", model]) for model in status.awaiting_promotion]
    steps = [step for step in steps if status.missing_kinds.keys().isdisjoint(step[1])]
    if steps:
        return min(steps, key=lambda step: step[0])[1]
    if any(bundle.manifest.is_phase_model for bundle in newest.values()):
        return ["serve"]
    labelled = (dataset.dataset for dataset in lake.datasets() if dataset.phases or dataset.classes)
    return next_for_dataset(lake, next(labelled, status.datasets[0].dataset))


def next_for_dataset(lake: Lake, dataset: str) -> list[str]:
    """For a dataset that no phase model has learnt from."""
    names, has_frames = lake.dataset(dataset), bool(lake.frames(dataset))
    models = [bundle.manifest for bundle in lake.models.residents().values()]
    trained = {model.role for model in models if model.dataset == dataset}

    def holds(table: SampleTable) -> bool:
        return any(stored.slot.dataset == dataset for stored in lake.samples.all(table))

    def train(kind: str, *options: str) -> list[str]:
        return ["train", kind, *options, "--dataset", dataset, "--name", f"{_as_model_name(dataset)}{kind}"]

    labels = lake.labels.read(dataset).values()
    if len(lake.annotators.names(dataset)) > 1 and not any(found.phases for found in labels):
        return ["labels", "agreement", "--dataset", dataset]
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


def _same_sources(lake: Lake, manifest: Manifest) -> list[str]:
    """The options that name its other datasets and its start, of those that can still be used."""
    known = {dataset.dataset for dataset in lake.datasets()}
    options = [word for name in manifest.pooled if name in known for word in ("--pool", name)]
    start = None if manifest.imported_as else manifest.started_from
    if start and start.model in lake.models.names() and lake.erased().ids.isdisjoint(start.video_keys):
        options += ["--start-from", start.model]
    return options
