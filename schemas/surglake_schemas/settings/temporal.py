from typing import Any, Literal

from pydantic import Field

from surglake_schemas.settings.base import TrainingSettings


class PhaseModelSettings(TrainingSettings):
    # Presets turn it on. It is left out of a manifest when off, so that earlier models' fingerprints hold.
    judge_footage: bool = Field(
        False,
        description="Tell surgery from other footage, and hold the phase while there is none",
        exclude_if=lambda wanted: not wanted,
    )


class TemporalSettings(PhaseModelSettings):
    """What training needs of any temporal network. The defaults are TeCNO's recipe."""

    input: Literal["features", "tools", "fused"] = Field(
        "features", description="Image features, tool labels, or features with scene graphs"
    )
    offline: bool = Field(False, description="Look at later frames too; such a model cannot stream")
    dropout: float = Field(0.5, ge=0, lt=1, description="Inside the network")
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
    learn_gaps: bool = Field(
        False,
        description="Learn what minutes that pass unseen may hide. An offline model does not",
        exclude_if=lambda wanted: not wanted,
    )
    remaining_time: bool = Field(
        False,
        description="Also learn the time left, given three whole operations. An offline model does not",
        exclude_if=lambda wanted: not wanted,
    )
    order_prior: bool = Field(
        False,
        description="Online, on a frozen backbone with no spotter: let a filter of phase order vote too",
        exclude_if=lambda wanted: not wanted,
    )

    @property
    def reads_gaps(self) -> bool:
        return self.learn_gaps and not self.offline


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
    "min_steps": 30,
    "learn_gaps": True,
    "order_prior": True,
    "remaining_time": True,
    "judge_footage": True,
}
TEMPORAL_PRESETS: dict[str, dict[str, Any]] = {
    "default": _CROSS_VALIDATED,
    "tecno": {},
    "tiny": {
        "dropout": 0.2,
        "epochs": 30,
        "learning_rate": 3e-3,
        "schedule": "cosine",
        "calibrate": True,
        "remaining_time": True,
        "judge_footage": True,
    },
}
LEARNING_RATES = {"low": 2e-4, "high": 1e-2, "log": True}
TEMPORAL_SPACE = {
    "learning_rate": LEARNING_RATES,
    "dropout": {"low": 0.0, "high": 0.6},
    "smoothing": [0.0, 0.15, 0.5],
}
