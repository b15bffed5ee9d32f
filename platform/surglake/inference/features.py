"""A trained backbone, made ready for inference."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from surglake.bundle import Bundle
from surglake.devices import choose_device, cpu_only
from surglake.inference.encoding import Encoding, from_features
from surglake.inference.loading import ready_backbone
from surglake.inference.pictures import boxes_of, views_for
from surglake.models.fast.replay import Replayed
from surglake.models.pixels import as_batch, decode
from surglake.models.runtime import PRECISION_NAMES, fast_dtype
from surglake.video.finder import View
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import INT8


def int8_module() -> ModuleType:
    if not (find_spec("openvino") and find_spec("nncf")):
        raise UsageError("int8 needs an extra: in a checkout, pip install '.[int8]'")
    from surglake.models.fast import int8

    return int8


class FeatureExtractor:
    """Threads can share one."""

    def __init__(self, bundle: Bundle, device: str | None = None) -> None:
        self._manifest = bundle.manifest
        is_int8 = bundle.manifest.precision == INT8
        self._size = (bundle.manifest.settings["size_px"],) * 2
        self._device = torch.device(
            cpu_only(f"{bundle.id} is int8, which runs only on the CPU", device)
            if is_int8
            else choose_device(device)
        )
        self.precision = INT8 if is_int8 else PRECISION_NAMES[fast_dtype(self._device)]
        self.batch_size = 128 if self._device.type == "cuda" else 8
        """On a CPU, small batches are fastest: their activations stay in cache."""
        self._network = (
            int8_module().Int8Network(bundle.read_weights()) if is_int8 else self._in_torch(bundle)
        )

    @torch.inference_mode()
    def encode(self, jpegs: Sequence[bytes], views: Sequence[View] | None = None) -> Encoding:
        """Without `views`, the frames are taken for a video's first samples."""
        views = views_for(self._manifest, jpegs, views)
        vectors = self._network(decode(jpegs, self._size, self._device, boxes_of(views)))
        signals = [view.has_signal for view in views or ()]
        return from_features(self._manifest, np.asarray(vectors.float()), signals)

    @torch.inference_mode()
    def vectors(self, pixels: np.ndarray) -> np.ndarray:
        """For frames that `decode_array` has decoded."""
        return np.asarray(self._network(as_batch(pixels, self._device)).float())

    def _in_torch(self, bundle: Bundle) -> Callable[[Tensor], Tensor]:
        network = ready_backbone(bundle, self._device)
        return Replayed(network) if self._device.type == "cuda" else network
