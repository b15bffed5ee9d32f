"""A trained segmenter, made ready for inference."""

import logging
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from surglake.bundle import Bundle
from surglake.devices import choose_device
from surglake.graphs.static import SceneGraph, graphs_from_masks
from surglake.heap import keep_freed_memory
from surglake.inference.loading import with_weights_of
from surglake.models.pixels import decode
from surglake.models.pretrained import RANDOM, create_timm, pretrained_file
from surglake.models.runtime import autocast, fast_dtype, fold_batch_norms
from surglake.models.segmenters.light import LightSegmenter
from surglake.models.segmenters.ocrnet import OcrNet
from surglake.models.segmenters.output import normalise, to_mask
from surglake_schemas.errors import UsageError
from surglake_schemas.settings.segmenter import SegmenterSettings

_ON_TIMM: dict[str, tuple[type[nn.Module], dict[str, Any]]] = {
    "light": (LightSegmenter, {"out_indices": (-4, -3, -2, -1)}),
    "ocrnet": (OcrNet, {"out_indices": (-2, -1), "output_stride": 8}),
}
_PIXELS_PER_BATCH = {"cpu": 2**19, "cuda": 2**23}


def build_segmenter(settings: SegmenterSettings, class_count: int, weights: str = RANDOM) -> Any:
    """Untrained, except for its encoder if `weights` names some."""
    if settings.architecture == "mask2former":
        return _build_mask2former(settings, class_count, weights)
    kind, stages = _ON_TIMM[settings.architecture]
    # timm warns that the classifier's weights go unused, which is intended.
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    try:
        encoder: Any = create_timm(settings.encoder, weights, features_only=True, **stages)
    except (RuntimeError, TypeError, AssertionError, AttributeError, IndexError) as error:
        raise UsageError(
            f"Cannot build {settings.architecture} on {settings.encoder!r} ({error}): "
            "the encoder must be a convolutional timm model, such as resnet18"
        ) from error
    return kind(encoder, encoder.feature_info.channels(), class_count, settings.width)


def swin_repository(encoder: str) -> str:
    return f"microsoft/{encoder}-patch4-window7-224"


def _build_mask2former(settings: SegmenterSettings, class_count: int, weights: str) -> nn.Module:
    try:
        from surglake.models.segmenters.mask2former import SWINS, Mask2Former
    except ModuleNotFoundError as error:
        raise UsageError("Mask2Former needs an extra: in a checkout, pip install '.[mask2former]'") from error
    if settings.encoder not in SWINS:
        raise UsageError(f"Mask2Former's encoder is one of {', '.join(SWINS)}, not {settings.encoder!r}")
    network = Mask2Former(settings.encoder, class_count, settings.width, settings.queries, settings.layers)
    if weights != RANDOM:
        network.load_encoder(pretrained_file(swin_repository(settings.encoder), weights).parent)
    return network


class _Scores(nn.Module):
    """Folding compares outputs, which must be plain tensors."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images).scores


class Segmenter:
    """It holds no state, so one serves any number of streams."""

    def __init__(self, bundle: Bundle, device: str | None = None) -> None:
        manifest = bundle.manifest
        settings = SegmenterSettings(**manifest.settings)
        self._min_area = settings.min_area
        self._size = manifest.network["height_px"], manifest.network["width_px"]
        self._device = torch.device(choose_device(device))
        self._dtype = fast_dtype(self._device)
        self.batch_size = min(
            32, max(1, _PIXELS_PER_BATCH[self._device.type] // (self._size[0] * self._size[1]))
        )
        network = with_weights_of(bundle, build_segmenter(settings, len(manifest.classes)))
        example = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
        self._network = fold_batch_norms(_Scores(network), example).network.to(self._device)
        for module in self._network.modules():
            if isinstance(module, nn.Conv2d):  # Autocast would convert their weights on every call.
                module.to(self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        keep_freed_memory()

    @torch.inference_mode()
    def masks(self, jpegs: Sequence[bytes]) -> tuple[list[np.ndarray], np.ndarray | None]:
        """Class ids at each frame's own size, and (frames, classes, width) embeddings if there are any."""
        with autocast(self._device, self._dtype):
            output = self._network(normalise(decode(jpegs, self._size, self._device)))
        sizes = (Image.open(BytesIO(jpeg)).size[::-1] for jpeg in jpegs)
        masks = [
            to_mask(scores, size).cpu().numpy() for scores, size in zip(output.scores, sizes, strict=True)
        ]
        return masks, None if output.embeddings is None else output.embeddings.float().cpu().numpy()

    def graphs(self, jpegs: Sequence[bytes]) -> list[SceneGraph]:
        return graphs_from_masks(*self.masks(jpegs), self._min_area)
