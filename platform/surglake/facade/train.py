"""`surglake.train`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from surglake.bundle import Bundle
from surglake.facade.calls import PlainPath, call, names_of, overrides_of
from surglake.kinds.registry import find_kind
from surglake.lake import Lake
from surglake.training.data.sequences import MissingInputs
from surglake.training.plan import Request
from surglake_jobs.train import train as run
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.base import given, merge
from surglake_schemas.tables import GROUND_TRUTH, IMPORTED


@dataclass(frozen=True)
class TrainReport:
    """A model that is trained and registered.

    Attributes:
        manifest: Its settings, its phases, the models that it reads, and its `val_score`.
    """

    manifest: Manifest

    @property
    def model(self) -> str:
        """`name@version`, as `load_model` and `evaluate` take it."""
        return self.manifest.id

    def __repr__(self) -> str:
        manifest, outcome = self.manifest, ""
        if manifest.val_score is not None:
            measure = "mIoU" if manifest.role == "segmenter" else "accuracy"
            outcome = f": validation {measure} {manifest.val_score:.1%} at epoch {manifest.best_epoch}"
        elif manifest.spots_tools:
            outcome = f": pretrained weights, unchanged, and a spotter for {len(manifest.tools)} tools"
        elif not manifest.trained_on:
            outcome = (
                ": pretrained weights, unchanged. To fine-tune them, give the setting `epochs=N` or "
                "the option `preset=tecno`"
            )
        return f"{self.model} is ready{outcome}"


def train(
    kind: str,
    *,
    name: str,
    lake: Lake | PlainPath | None = None,
    dataset: str | None = None,
    pool: str | Sequence[str] = (),
    start_from: str | None = None,
    preset: str = "default",
    like: str | None = None,
    backbone: str | None = None,
    segmenter: str | None = None,
    input: str | None = None,
    offline: bool = False,
    seed: int | None = None,
    workers: int = 1,
    device: str | None = None,
    settings: Mapping[str, Any] | None = None,
    config: PlainPath | None = None,
) -> TrainReport:
    """Train one model. Nothing is done if it is up to date, and a run that was broken off continues.

    Features and graphs that it needs are extracted first.

    Args:
        kind: `backbone`, `tcn`, `lstm`, `segmenter`, `gcn`, or a kind that another package adds.
        name: The model's name. Training again adds a version, which is not yet live.
        lake: A `Lake`, a folder or `s3://bucket/prefix`. By default `SURGLAKE_LAKE`, or else `./lake`.
        dataset: What to learn from. Needed if the lake holds several.
        pool: Other datasets of the lake to learn from as well. Phases and tools meet by name.
        start_from: A model of the same kind whose weights to begin with. Its settings are the defaults.
        preset: `default`, `tiny`, or a paper's recipe: `tecno`, `dsg`.
        like: A model whose settings to start from.
        backbone: The backbone whose features it reads. For the kind `backbone`, the architecture.
        segmenter: The segmenter whose graphs it reads. For the kind `segmenter`, the architecture.
        input: What a temporal model reads: `features`, `tools` or `fused`.
        offline: Let the model look at later frames. It then cannot stream.
        seed: Seeds the weights, the order of examples and the augmentation.
        workers: Data-parallel workers, with one GPU each if there are any.
        device: `cpu`, `cuda`, `cuda:N` or `auto`. By default `SURGLAKE_DEVICE`, or else `auto`.
        settings: The kind's settings by name, such as `{"epochs": 10}`. They win over `config`.
        config: A TOML file of settings.

    Returns:
        The model's id and its manifest.
    """
    with call(lake, device, workers) as opened:
        dataset = opened.dataset(dataset).dataset
        parents: dict[Any, str] = given(backbone=backbone, segmenter=segmenter)
        options = given(seed=seed, input=input, offline=offline or None, architecture=parents.pop(kind, None))
        earlier: dict[str, Any] = {}
        if like is not None:
            model = opened.models.get(like, [kind])
            earlier = find_kind(kind).values_in(model.manifest)
            parents = {**{role: parent.manifest.name for role, parent in model.parents.items()}, **parents}
        overrides = merge(earlier, overrides_of(config, settings), options)
        request = Request(
            kind, dataset, name, preset, overrides, parents, pooled=names_of(pool), start_from=start_from
        )
        return TrainReport(_extract_and_train(opened, request, workers).manifest)


def _extract_and_train(lake: Lake, request: Request, workers: int) -> Bundle:
    """Planning finds out which features and graphs are missing, for one dataset at a time."""
    tried: set[str] = set()
    while True:
        try:
            return run(lake, request, workers)
        except MissingInputs as missing:
            if missing.dataset in tried:
                raise
            lacking = missing
        from surglake_jobs.extract import extract, require_extracted  # Slow to import, and seldom needed.

        tried.add(lacking.dataset)
        for product, source in lacking.sources.items():
            if source != IMPORTED:
                model = None if source == GROUND_TRUTH else lake.models.get(source)
                require_extracted(
                    extract(lake, product, lacking.dataset, model, lacking.videos), lacking.videos
                )
