"""TeCNO's temporal convolutional network."""

from typing import TYPE_CHECKING

from pydantic import Field

from surglake.kinds.record import Kind
from surglake_schemas.settings.temporal import TemporalSettings

if TYPE_CHECKING:
    from surglake.models.protocols import TemporalNetwork


class TcnSettings(TemporalSettings):
    stages: int = Field(2, ge=1, le=8, description="Each refines the one before it")
    layers: int = Field(8, ge=1, le=14, description="In each stage. Each doubles the time that it sees")
    maps: int = Field(32, ge=1, le=1024, description="Channels in each layer")


def build(s: TcnSettings, width: int, phase_count: int) -> "TemporalNetwork":
    from surglake.models.temporal.tcn import Tcn

    return Tcn(width, phase_count, s.stages, s.layers, s.maps, s.dropout, s.offline)


KIND = Kind(
    task="temporal",
    settings=TcnSettings,
    build=build,
    presets={"default": {"stages": 1}, "tiny": {"layers": 6}},
    search_space={"layers": {"low": 6, "high": 11}, "maps": [32, 64]},
)
