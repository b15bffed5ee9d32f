from typing import Any

from pydantic import Field

from surglake_schemas.settings.base import ImageSettings


class EncoderSettings(ImageSettings):
    """What training needs of any image encoder. The defaults are TeCNO's recipe."""

    size_px: int = Field(224, ge=32, le=1024, description="Frames are stretched to this square")
    frozen: bool = Field(False, description="Train only the heads")
    epochs: int = Field(15, ge=0, description="0 registers the pretrained trunk as it is, with no heads")
    patience: int | None = Field(3, ge=1)
    batch_size: int = Field(80, ge=2, description="Frames in each step")
    tool_head: bool = Field(True, description="Learn tool presence too, where it is labelled")
    shift: float = Field(0.1, ge=0, le=1, description="Augmentation: a fraction of the side")
    scale: float = Field(0.2, ge=0, lt=1, description="Augmentation: relative change of size")
    rotation_degrees: float = Field(15, ge=0, le=180, description="Augmentation: the largest rotation")
    colour: float = Field(0, ge=0, lt=1, description="Augmentation: relative change of brightness and tint")


ENCODER_PRESETS: dict[str, dict[str, Any]] = {
    "default": {"find_picture": True},
    "tecno": {},
    "tiny": {
        "find_picture": True,
        "size_px": 96,
        "epochs": 5,
        "batch_size": 16,
        "learning_rate": 3e-3,
        "schedule": "cosine",
        "rotation_degrees": 5,
        "scale": 0.1,
        "shift": 0.05,
    },
}
FINE_TUNING_SPACE = {
    "learning_rate": {"low": 2e-5, "high": 3e-3, "log": True},
    "weight_decay": [0.0, 0.01, 0.05],
    "colour": {"low": 0.0, "high": 0.4},
}
