"""The segmenters: a head on a frozen DINOv2, a light one, OCRNet and Mask2Former."""

import logging
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from surglake.kinds.backbone import DEFAULT_TRUNK
from surglake.kinds.record import Kind, Presets, Situation, Values
from surglake_schemas.errors import UsageError
from surglake_schemas.settings.base import ImageSettings


class SegmenterSettings(ImageSettings):
    """The defaults are the light segmenter's."""

    architecture: Literal["dino", "light", "ocrnet", "mask2former"] = Field(
        "light", description="The network"
    )
    encoder: str = Field(
        "mobilenetv3_large_100.ra_in1k",
        description="A timm CNN; for dino, a ViT; for mask2former, a Swin",
    )
    weights: str = Field("hub", description="The encoder's: hub, random, or a folder")
    short_side_px: int = Field(288, ge=64, le=2160, description="Larger frames are shrunk to about this")
    size_px: int | None = Field(
        None,
        ge=32,
        le=1024,
        description="For dino, in place of `short_side_px`: a square, as a backbone reads",
        exclude_if=lambda side: side is None,
    )
    width: int = Field(64, ge=32, le=1024, multiple_of=32, description="Channels of the decoder")
    queries: int = Field(100, ge=1, le=1000, description="Mask2Former's, and the width of its embeddings")
    layers: int = Field(9, ge=1, le=24, description="Of Mask2Former's decoder")
    min_area: float = Field(0.0005, ge=0, lt=1, description="The share of a frame that makes a class a node")

    epochs: int = Field(15, ge=1)
    min_epoch_frames: int = Field(128, ge=0, le=100_000, description="A smaller set is repeated to this size")
    batch_size: int = Field(8, ge=1, description="Frames in each step")
    learning_rate: float = Field(3e-3, gt=0)
    encoder_rate: float = Field(0.3, gt=0, description="The encoder's learning rate, relative to the rest")
    schedule: Literal["constant", "cosine"] = "cosine"
    repeat_threshold: float = Field(0.15, ge=0, le=1, description="Classes in fewer frames are oversampled")
    flip: bool = Field(True, description="Augmentation: mirror frames")
    rotation_degrees: float = Field(30, ge=0, le=180, description="Augmentation: the largest rotation")
    scale: float = Field(0.25, ge=0, lt=1, description="Augmentation: relative change of size")
    colour: float = Field(0.3, ge=0, lt=1, description="Augmentation: relative change of light and colour")

    @property
    def augments(self) -> bool:
        return any((self.flip, self.rotation_degrees, self.scale, self.colour))

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.size_px and self.architecture != "dino":
            raise ValueError("Only dino takes size_px: the other architectures take short_side_px")
        return self


_OF_A_CNN = {"encoder", "encoder_rate"}
_UNCHANGED_FRAMES = {"flip": False, "rotation_degrees": 0, "scale": 0, "colour": 0}
_PUBLISHED = {"short_side_px": 544, "epochs": 50, "learning_rate": 1e-4, "schedule": "constant"}
_FULL_SIZE: dict[str, dict[str, Any]] = {
    "dino": {
        **_UNCHANGED_FRAMES,
        "encoder": DEFAULT_TRUNK,
        "short_side_px": 336,
        "width": 96,
        "epochs": 10,
        "learning_rate": 4e-3,
        "weight_decay": 0.05,
    },
    "light": {},
    "ocrnet": {**_PUBLISHED, "encoder": "resnet50.tv_in1k", "width": 512, "encoder_rate": 1},
    "mask2former": {
        **_PUBLISHED,
        "encoder": "swin-small",
        "width": 256,
        "encoder_rate": 0.1,
        "weight_decay": 0.05,
    },
}

_SMALL = {
    "encoder": "test_resnet",
    "weights": "random",
    "short_side_px": 96,
    "width": 32,
    "min_area": 0.004,
    "epochs": 3,
    "min_epoch_frames": 512,
    "learning_rate": 5e-3,
    "encoder_rate": 1,
    "rotation_degrees": 0,
    "scale": 0,
    "colour": 0.15,
}
_TINY: dict[str, dict[str, Any]] = {
    "dino": {**_SMALL, **_UNCHANGED_FRAMES, "encoder": "test_vit"},
    "light": _SMALL,
    "ocrnet": _SMALL,
    "mask2former": {
        **_SMALL,
        "encoder": "swin-micro",
        "width": 64,
        "queries": 16,
        "layers": 2,
        "epochs": 12,
        "learning_rate": 1e-3,
    },
}


def _presets(situation: Situation) -> Presets:
    """A preset has a usual architecture, and a recipe for each of them."""

    def recipe(usual: str, recipes: Presets) -> dict[str, Any]:
        chosen = str(situation.overrides.get("architecture", usual))
        return {**recipes.get(chosen, {}), "architecture": chosen}

    default = recipe(_default_architecture(situation), _FULL_SIZE)
    # A head learns from many small steps, and fills no card.
    auto_batch = situation.wants_auto_batch and default["architecture"] != "dino"
    return {
        "default": {**default, "find_picture": True, "auto_batch": auto_batch},
        "dsg": recipe("mask2former", _FULL_SIZE),
        "tiny": {**recipe("light", _TINY), "find_picture": True},
    }


def leaves_network_open(overrides: Values) -> bool:
    """Whether dino may be chosen for the user. A frozen trunk of random weights would be of no use."""
    return not {"architecture", *_OF_A_CNN} & overrides.keys() and overrides.get("weights") != "random"


def _default_architecture(situation: Situation) -> str:
    if "size_px" in situation.overrides:
        return "dino"
    if situation.has_gpu:
        return "ocrnet"
    return "dino" if leaves_network_open(situation.overrides) else "light"


def _hub_repository(settings: SegmenterSettings) -> str:
    from surglake.models.pretrained import timm_repository

    if settings.architecture == "mask2former":
        return f"microsoft/{settings.encoder}-patch4-window7-224"
    return timm_repository(settings.encoder)


def build(
    settings: SegmenterSettings, class_count: int, pretrained: bool = False, size: tuple[int, int] = (64, 64)
) -> Any:
    """Only dino is built for one `size`, a height and a width."""
    from surglake.models.pretrained import create_timm
    from surglake.models.segmenters.light import LightSegmenter
    from surglake.models.segmenters.ocrnet import OcrNet

    weights = settings.weights if pretrained else "random"
    if settings.architecture == "mask2former":
        return _build_mask2former(settings, class_count, weights)
    if settings.architecture == "dino":
        return _build_dino(settings, class_count, weights, size)
    on_timm: dict[str, tuple[type, dict[str, Any]]] = {
        "light": (LightSegmenter, {"out_indices": (-4, -3, -2, -1)}),
        "ocrnet": (OcrNet, {"out_indices": (-2, -1), "output_stride": 8}),
    }
    network, stages = on_timm[settings.architecture]
    # timm warns that the classifier's weights go unused, which is intended.
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    try:
        encoder: Any = create_timm(settings.encoder, weights, features_only=True, **stages)
    except (RuntimeError, TypeError, AssertionError, AttributeError, IndexError) as error:
        raise UsageError(
            f"Cannot build {settings.architecture} on {settings.encoder!r} ({error}): "
            "the encoder must be a convolutional timm model, such as resnet18"
        ) from error
    return network(encoder, encoder.feature_info.channels(), class_count, settings.width)


def _build_dino(settings: SegmenterSettings, class_count: int, weights: str, size: tuple[int, int]) -> Any:
    from surglake.models.backbones import Backbone
    from surglake.models.encoders import create_encoder
    from surglake.models.segmenters.dino import DinoSegmenter

    trunk = create_encoder(settings.encoder, size, weights)
    return DinoSegmenter(Backbone(trunk, 0, 0), class_count, settings.width)


def _build_mask2former(settings: SegmenterSettings, class_count: int, weights: str) -> Any:
    from surglake.models.pretrained import pretrained_file

    try:
        from surglake.models.segmenters.mask2former import SWINS, Mask2Former
    except ModuleNotFoundError as error:
        raise UsageError("Mask2Former needs an extra: in a checkout, pip install '.[mask2former]'") from error
    if settings.encoder not in SWINS:
        raise UsageError(f"Mask2Former's encoder is one of {', '.join(SWINS)}, not {settings.encoder!r}")
    network = Mask2Former(settings.encoder, class_count, settings.width, settings.queries, settings.layers)
    if weights != "random":
        network.load_encoder(pretrained_file(_hub_repository(settings), weights).parent)
    return network


KIND = Kind(
    task="segmenter",
    settings=SegmenterSettings,
    build=build,
    presets=_presets,
    hub_repository=_hub_repository,
)
