from typing import Any, Literal

from pydantic import Field

from surglake_schemas.settings.base import TrainingSettings


class TemporalSettings(TrainingSettings):
    """The defaults are TeCNO's recipe."""

    input: Literal["features", "tools", "fused"] = "features"
    offline: bool = Field(False, description="Look at later frames too; such a model cannot stream")
    dropout: float = Field(0.5, ge=0, lt=1)
    balance: Literal["median", "sqrt", "none"] = Field("median", description="Class weights")
    smoothing: float = Field(0, ge=0, description="Weight of MS-TCN's smoothing loss")


class TcnSettings(TemporalSettings):
    stages: int = Field(2, ge=1, le=8)
    layers: int = Field(8, ge=1, le=14)
    maps: int = Field(32, ge=1, le=1024)


class LstmSettings(TemporalSettings):
    cell: Literal["lstm", "gru"] = "lstm"
    hidden: int = Field(128, ge=1, le=4096)
    layers: int = Field(1, ge=1, le=8)


TEMPORAL_SETTINGS: dict[str, type[TcnSettings | LstmSettings]] = {"tcn": TcnSettings, "lstm": LstmSettings}

TEMPORAL_PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "tcn": {
        "default": {"layers": 9, "dropout": 0.3, "learning_rate": 1e-3, "balance": "sqrt", "smoothing": 0.15},
        "tecno": {},
        "tiny": {"layers": 6, "dropout": 0.2, "learning_rate": 3e-3, "epochs": 30, "schedule": "cosine"},
    },
    "lstm": {
        "default": {"dropout": 0.3, "learning_rate": 2e-3, "balance": "sqrt"},
        "tecno": {},
        "tiny": {"hidden": 32, "dropout": 0.1, "learning_rate": 1e-2, "epochs": 30, "schedule": "cosine"},
    },
}
