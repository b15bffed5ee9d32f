from typing import Any, Literal

from pydantic import Field

from surglake_schemas.settings.base import TrainingSettings


class TemporalSettings(TrainingSettings):
    """The defaults are TeCNO's recipe."""

    input: Literal["features", "tools", "fused"] = "features"
    offline: bool = Field(False, description="Look at later frames too; such a model cannot stream")
    dropout: float = Field(0.5, ge=0, lt=1)
    balance: float = Field(1, ge=0, le=1, description="The power of the median-frequency class weights")
    smoothing: float = Field(0, ge=0, description="Weight of MS-TCN's smoothing loss")
    input_dropout: float = Field(0, ge=0, lt=1, description="On features; tool signals are never dropped")
    context: bool = Field(
        False, description="Centre features on the surgery so far; give tools their history"
    )
    retime: bool = Field(
        False, description="Augment with other durations, borrowed phases, late starts and gaps"
    )
    folds: int = Field(
        1,
        ge=1,
        le=10,
        description="Above 1: cross-validate over the train and val videos, and average the folds",
    )
    calibrate: bool = Field(
        False, description="Fit a temperature and a steadying decoder on held-out outputs"
    )
    min_steps: int = Field(
        1, ge=1, description="An epoch repeats its videos to give each fold this many steps"
    )


class TcnSettings(TemporalSettings):
    stages: int = Field(2, ge=1, le=8)
    layers: int = Field(8, ge=1, le=14)
    maps: int = Field(32, ge=1, le=1024)


class LstmSettings(TemporalSettings):
    cell: Literal["lstm", "gru"] = "lstm"
    hidden: int = Field(128, ge=1, le=4096)
    layers: int = Field(1, ge=1, le=8)


TEMPORAL_SETTINGS: dict[str, type[TcnSettings | LstmSettings]] = {"tcn": TcnSettings, "lstm": LstmSettings}

_CROSS_VALIDATED = {
    "epochs": 20,
    "learning_rate": 3e-3,
    "schedule": "cosine",
    "weight_decay": 0.01,
    "max_gradient_norm": 1,
    "dropout": 0.3,
    "balance": 0.25,
    "smoothing": 0.15,
    "input_dropout": 0.5,
    "context": True,
    "retime": True,
    "folds": 5,
    "calibrate": True,
    "min_steps": 15,
}
_TINY = {"dropout": 0.2, "epochs": 30, "schedule": "cosine", "calibrate": True}

TEMPORAL_PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "tcn": {
        "default": {**_CROSS_VALIDATED, "stages": 1},
        "tecno": {},
        "tiny": {**_TINY, "layers": 6, "learning_rate": 3e-3},
    },
    "lstm": {
        "default": {**_CROSS_VALIDATED, "hidden": 64},
        "tecno": {},
        "tiny": {**_TINY, "hidden": 32, "learning_rate": 1e-2},
    },
}
