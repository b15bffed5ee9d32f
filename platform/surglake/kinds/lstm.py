"""The papers' recurrent baselines: an LSTM or a GRU."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from surglake.kinds.record import Kind
from surglake_schemas.settings.temporal import TemporalSettings

if TYPE_CHECKING:
    from surglake.models.protocols import TemporalNetwork


class LstmSettings(TemporalSettings):
    cell: Literal["lstm", "gru"] = Field("lstm", description="The recurrent unit")
    hidden: int = Field(128, ge=1, le=4096, description="The width of its state")
    layers: int = Field(1, ge=1, le=8, description="Recurrent layers")


def build(s: LstmSettings, width: int, phase_count: int) -> "TemporalNetwork":
    from surglake.models.temporal.lstm import Recurrent

    return Recurrent(width, phase_count, s.cell, s.hidden, s.layers, s.dropout, s.offline)


KIND = Kind(
    task="temporal",
    settings=LstmSettings,
    build=build,
    presets={"default": {"hidden": 64}, "tiny": {"hidden": 32, "learning_rate": 1e-2}},
    search_space={"cell": ["lstm", "gru"], "hidden": [64, 128, 256]},
)
