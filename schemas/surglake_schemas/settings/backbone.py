from typing import Any, Literal, Self

from pydantic import Field, model_validator

from surglake_schemas.settings.base import TrainingSettings


class BackboneSettings(TrainingSettings):
    """The defaults are TeCNO's recipe."""

    architecture: str = Field("resnet50.tv_in1k", description="Any timm model, or alexnet")
    weights: str = Field("hub", description="hub, random, or a folder")
    size_px: int = Field(224, ge=32, le=1024, description="Frames are stretched to this square")
    frozen: bool = Field(False, description="Train only the heads")
    epochs: int = Field(15, ge=0, description="0 registers the pretrained trunk as it is, with no heads")
    patience: int | None = Field(3, ge=1)
    batch_size: int = Field(80, ge=2)
    tool_head: bool = Field(True, description="Learn tool presence too, where it is labelled")
    spot_tools: bool = Field(
        False, description="Learn only to find tools in patches, and add them to the features"
    )
    shift: float = Field(0.1, ge=0, le=1, description="Augmentation: a fraction of the side")
    scale: float = Field(0.2, ge=0, lt=1)
    rotation_degrees: float = Field(15, ge=0, le=180)
    colour: float = Field(0, ge=0, lt=1, description="Augmentation: relative change of brightness and tint")

    @model_validator(mode="after")
    def _check_spotter(self) -> Self:
        if self.spot_tools and not (
            self.frozen and self.tool_head and self.epochs and self.architecture != "alexnet"
        ):
            raise ValueError(
                "spot_tools needs frozen, tool_head, at least one epoch, and a timm architecture"
            )
        return self


Default = Literal["pretrained", "spotting", "fine-tuned"]
"""What preset `default` does, which depends on the hardware and the labels."""


def backbone_presets(default: Default, has_gpu: bool) -> dict[str, dict[str, Any]]:
    pretrained = {"architecture": "vit_small_patch14_dinov2.lvd142m", "frozen": True, "epochs": 0}
    spotting = {
        **pretrained,
        "spot_tools": True,
        "epochs": 8,
        "batch_size": 32,
        "learning_rate": 1.5e-2,
        "weight_decay": 2,
        "schedule": "cosine",
    }
    fine_tuned = {
        "architecture": "convnext_tiny.fb_in22k_ft_in1k" if has_gpu else pretrained["architecture"],
        "epochs": 6,
        "learning_rate": 1e-4,
        "weight_decay": 0.05,
        "schedule": "cosine",
        "colour": 0.2,
    }
    return {
        "default": {"pretrained": pretrained, "spotting": spotting, "fine-tuned": fine_tuned}[default],
        "tecno": {},
        "tiny": {
            "architecture": "test_resnet",
            "weights": "random",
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
