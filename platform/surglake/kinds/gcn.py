"""The graph convolutional network on windows of scene graphs."""

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from surglake.kinds.record import Kind, Presets, Situation
from surglake_schemas.settings.temporal import LEARNING_RATES, PhaseModelSettings

if TYPE_CHECKING:
    from surglake.models.temporal.graph_network import GraphNetwork


class GcnSettings(PhaseModelSettings):
    """The defaults are the scene-graph paper's recipe."""

    # Those with `exclude_if` are left out of a manifest when off, so that earlier models' fingerprints hold.
    architecture: Literal["paper", "residual"] = Field(
        "paper",
        description="`residual` adds skip connections, weights for each class, and a head of two layers",
        exclude_if=lambda name: name == "paper",
    )
    window_s: tuple[Annotated[float, Field(gt=0, le=3600)], ...] | None = Field(
        None,
        min_length=1,
        max_length=10,
        description="How far back a window reaches. Of several, the best on held-out videos is kept",
        exclude_if=lambda spans: spans is None,
    )
    window: int = Field(
        30,
        ge=1,
        le=500,
        description="Static graphs per window, or with `window_s` the most; 1 is the static model",
    )
    dilation: int = Field(
        3, ge=1, le=100, description="Samples from one of them to the next, without `window_s`"
    )
    history: bool = Field(
        False,
        description="Tell a `residual` network how long each class has been seen, and how long ago",
        exclude_if=lambda wanted: not wanted,
    )
    position: bool = Field(True, description="Node feature: the centroid")
    size: bool = Field(True, description="Node feature: the share of the frame")
    time: bool = Field(True, description="Node feature: the place in the window")
    embedding: bool | None = Field(None, description="Node feature: Mask2Former's; none uses it if it exists")
    widths: tuple[Annotated[int, Field(ge=1, le=4096)], ...] = Field(
        (64, 64, 128, 128, 192, 128, 64, 64),
        min_length=1,
        max_length=64,
        description="Channels in each graph convolution",
    )
    epochs: int = Field(50, ge=1)
    batch_size: int = Field(64, ge=1, description="Windows in each step")
    learning_rate: float = Field(1e-3, gt=0)
    pace: float = Field(
        1, ge=1, le=10, description="Augmentation: play up to this many times faster or slower"
    )
    late_start: float = Field(
        0, ge=0, le=1, description="Augmentation: the share of windows that are cut short"
    )
    label_smoothing: float = Field(
        0,
        ge=0,
        lt=1,
        description="The share of each target that goes to all phases",
        exclude_if=lambda share: not share,
    )
    min_steps: int = Field(
        1,
        ge=1,
        description="An epoch repeats its samples to have this many steps",
        exclude_if=lambda steps: steps == 1,
    )
    folds: int = Field(
        1,
        ge=1,
        le=10,
        description="Above 1: cross-validate over the train and val videos, and average the folds",
        exclude_if=lambda folds: folds == 1,
    )
    calibrate: bool = Field(
        False, description="Fit a temperature and a steadying decoder on held-out outputs"
    )

    @field_validator("window_s", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return value if value is None or isinstance(value, list | tuple) else [value]

    @model_validator(mode="after")
    def _can_read_history(self) -> Self:
        if self.history and self.architecture == "paper":
            raise ValueError("The paper's network reads no history: give the setting `architecture=residual`")
        return self

    def windows(self, fps: float) -> list[tuple[int, int]]:
        """The steps and the dilation of each window to choose from, shortest first."""
        if self.window_s is None or self.window == 1:
            return [(self.window, self.dilation)]
        reaches = [max(1, round(span_s * fps)) for span_s in sorted(self.window_s)]
        dilations = [math.ceil(reach / (self.window - 1)) for reach in reaches]
        return list(dict.fromkeys((r // d + 1, d) for r, d in zip(reaches, dilations, strict=True)))


_OURS = {"schedule": "cosine", "pace": 1.5, "late_start": 0.1, "calibrate": True, "judge_footage": True}
_DEFAULT = {
    **_OURS,
    "architecture": "residual",
    "window_s": (10, 30, 90),
    "window": 11,
    "history": True,
    "widths": (48, 48),
    "folds": 5,
    "epochs": 25,
    "min_steps": 30,
    "batch_size": 48,
    "learning_rate": 8e-3,
    "weight_decay": 0.05,
    "label_smoothing": 0.05,
    "pace": 1.25,
    "late_start": 0.05,
}
_TINY = {**_OURS, "epochs": 20, "batch_size": 16, "learning_rate": 5e-3, "widths": (64, 64, 64)}


def _presets(situation: Situation) -> Presets:
    default, given = dict(_DEFAULT), situation.overrides
    if {"window", "dilation"} & given.keys() and not given.get("window_s"):  # The window is given in samples.
        del default["window_s"], default["window"]
    if str(given.get("window")) == "1" or given.get("architecture") == "paper":
        del default["history"]
    return {"default": default, "dsg": {}, "tiny": _TINY}


def build(
    s: GcnSettings, class_count: int, embedding_width: int, phase_count: int, fps: float
) -> "GraphNetwork":
    from surglake.graphs.timed_windows import TimedWindowBuilder
    from surglake.graphs.windows import WindowBuilder
    from surglake.models.temporal.gcn import Gcn
    from surglake.models.temporal.graph_network import GraphNetwork
    from surglake.models.temporal.residual_gcn import ResidualGcn

    is_paper = s.architecture == "paper"
    features = s.position, s.size, s.time and (s.window > 1 or s.history), embedding_width
    builders = [
        WindowBuilder(class_count, steps, dilation, *features)
        if is_paper
        else TimedWindowBuilder(class_count, steps, dilation, *features, fps, s.history)
        for steps, dilation in s.windows(fps)
    ]
    gcn = (Gcn if is_paper else ResidualGcn)(builders[0].feature_width, phase_count, s.widths)
    return GraphNetwork(builders, gcn, s.history)


KIND = Kind(
    task="graph",
    settings=GcnSettings,
    build=build,
    presets=_presets,
    search_space={"learning_rate": LEARNING_RATES, "window": [10, 30, 60], "dilation": [1, 3, 5]},
)
