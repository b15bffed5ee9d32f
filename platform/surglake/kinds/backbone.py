"""The built-in image encoder: any timm model or AlexNet, with a tool spotter if it is wanted."""

import math
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from surglake.kinds.record import Kind, Presets, Situation
from surglake_schemas.errors import UsageError
from surglake_schemas.settings.encoder import EncoderSettings

if TYPE_CHECKING:
    from surglake.models.protocols import Encoder

DEFAULT_TRUNK, DEFAULT_PATCH_PX = "vit_small_patch14_dinov2.lvd142m", 14
_VIDEOS_TO_FINE_TUNE = 20


class BackboneSettings(EncoderSettings):
    """The defaults are TeCNO's recipe."""

    architecture: str = Field("resnet50.tv_in1k", description="Any timm model, or alexnet")
    weights: str = Field("hub", description="hub, random, or a folder")
    spot_tools: bool = Field(
        False, description="Learn only to find tools in patches, and add them to the features"
    )
    scene_shift: float = Field(
        0,
        ge=0,
        le=2,
        description="Augmentation for a spotter: the share of two frames' difference that it adds to patches",
        exclude_if=lambda share: not share,  # So that earlier models' fingerprints hold.
    )

    @model_validator(mode="after")
    def _check_spotter(self) -> Self:
        if self.spot_tools and not (
            self.frozen and self.tool_head and self.epochs and self.architecture != "alexnet"
        ):
            raise ValueError(
                "spot_tools needs frozen, tool_head, at least one epoch, and a timm architecture"
            )
        return self


def _presets(situation: Situation) -> Presets:
    pretrained = {"architecture": DEFAULT_TRUNK, "frozen": True, "epochs": 0}
    spotting = {
        **pretrained,
        "spot_tools": True,
        # With whole videos of labels, the scene that a tool comes with says too much of the phase to lose.
        "scene_shift": 0.7 if situation.only_tags else 0,
        "epochs": 8,
        "batch_size": 32,
        "learning_rate": 1.5e-2,
        "weight_decay": 2,
        "schedule": "cosine",
    }
    fine_tuned = {
        "architecture": "convnext_tiny.fb_in22k_ft_in1k" if situation.has_gpu else pretrained["architecture"],
        "epochs": 6,
        "learning_rate": 1e-4,
        "weight_decay": 0.05,
        "schedule": "cosine",
        "colour": 0.2,
        "auto_batch": situation.wants_auto_batch,
    }
    recipes: Presets = {"pretrained": pretrained, "spotting": spotting, "fine-tuned": fine_tuned}
    return {
        "default": recipes[_default_recipe(situation)],
        "tiny": {"architecture": "test_resnet", "weights": "random"},
    }


def _default_recipe(situation: Situation) -> Literal["pretrained", "spotting", "fine-tuned"]:
    """Fine-tuning takes hours on a CPU, and learns a few surgeries by heart."""
    asked = situation.overrides
    if str(asked.get("spot_tools")).lower() == "true":
        return "spotting"
    if {"frozen", "epochs"} & asked.keys():
        return "fine-tuned"
    may_spot = not {"spot_tools", "tool_head"} & asked.keys() and asked.get("architecture") != "alexnet"
    if may_spot and 0 < situation.videos_with_tools < (
        _VIDEOS_TO_FINE_TUNE if situation.has_gpu else math.inf
    ):
        return "spotting"
    return "fine-tuned" if situation.has_gpu else "pretrained"


def _checked(settings: BackboneSettings) -> BackboneSettings:
    from surglake.models.encoders import is_known

    if not is_known(settings.architecture):
        raise UsageError(f"{settings.architecture!r} is neither a timm model, such as resnet50, nor alexnet")
    if not settings.epochs and settings.weights != "random":
        # No seed changes pretrained weights, so another seed should not cost another extraction.
        return settings.model_copy(update={"seed": 0})
    return settings


def _hub_repository(settings: BackboneSettings) -> str:
    from surglake.models.pretrained import timm_repository

    return "alexnet" if settings.architecture == "alexnet" else timm_repository(settings.architecture)


def build(settings: BackboneSettings, pretrained: bool) -> "Encoder":
    from surglake.models.encoders import create_encoder

    weights = settings.weights if pretrained else "random"
    return create_encoder(settings.architecture, settings.size_px, weights)


KIND = Kind(
    task="encoder",
    settings=BackboneSettings,
    build=build,
    presets=_presets,
    checked=_checked,
    hub_repository=_hub_repository,
)
