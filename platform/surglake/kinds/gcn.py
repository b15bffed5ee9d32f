"""The graph convolutional network on windows of scene graphs."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from surglake.kinds.record import Kind
from surglake_schemas.settings.temporal import LEARNING_RATES, PhaseModelSettings

if TYPE_CHECKING:
    from surglake.models.temporal.graph_network import GraphNetwork


class GcnSettings(PhaseModelSettings):
    """The defaults are the scene-graph paper's recipe."""

    window: int = Field(30, ge=1, le=500, description="Static graphs per window; 1 is the static model")
    dilation: int = Field(3, ge=1, le=100, description="Samples from one of them to the next")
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
    calibrate: bool = Field(False, description="Fit a temperature and a steadying decoder on the val videos")


_OURS = {"schedule": "cosine", "pace": 1.5, "late_start": 0.1, "calibrate": True, "judge_footage": True}
_PRESETS: dict[str, dict[str, Any]] = {
    "default": {**_OURS, "epochs": 25, "batch_size": 32, "learning_rate": 2e-3},
    "dsg": {},
    "tiny": {**_OURS, "epochs": 20, "batch_size": 16, "learning_rate": 5e-3, "widths": (64, 64, 64)},
}


def build(s: GcnSettings, class_count: int, embedding_width: int, phase_count: int) -> "GraphNetwork":
    from surglake.graphs.windows import WindowBuilder
    from surglake.models.temporal.graph_network import GraphNetwork

    has_time = s.time and s.window > 1
    builder = WindowBuilder(class_count, s.window, s.dilation, s.position, s.size, has_time, embedding_width)
    return GraphNetwork(builder, phase_count, s.widths)


KIND = Kind(
    task="graph",
    settings=GcnSettings,
    build=build,
    presets=_PRESETS,
    search_space={"learning_rate": LEARNING_RATES, "window": [10, 30, 60], "dilation": [1, 3, 5]},
)
