"""An image network in 8-bit integers, converted by NNCF and run by OpenVINO on the CPU."""

import logging
import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from threading import local

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor, nn

# Both libraries would otherwise report their use, starting on import.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino

_PARTS = ("xml", "bin")
_MOST_STREAMS = 16
_OUTLIERS_MOVED = 0.6
"""SmoothQuant's share, from activations to weights. NNCF's own 0.95 triples DINOv2's error."""
_SENSITIVE_LAYERS = ["Convolution", "GroupConvolution", "ScaledDotProductAttention"]


class _FromRows(nn.Module):
    """Takes a frame as it lies in memory: (1, height, width, 3)."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, frame: Tensor) -> Tensor:
        features: Tensor = self.network(frame.permute(0, 3, 1, 2))
        return features


def _frames(pixels: Tensor) -> Sequence[Tensor]:
    return pixels.permute(0, 2, 3, 1).contiguous().split(1)


def to_int8(network: nn.Module, pixels: Tensor) -> bytes:
    """Calibrated on (B, 3, height, width) uint8 `pixels`. Returns OpenVINO's files as safetensors."""
    # NNCF imports this module, which warns on a machine that has no CUDA.
    logging.getLogger("torch.utils.cpp_extension").addFilter(lambda _: False)
    import nncf

    logging.getLogger("nncf").setLevel(logging.ERROR)  # `set_log_level` would change handlers that it shares.
    frames = _frames(pixels)
    model = openvino.convert_model(
        torch.export.export(_FromRows(network), (frames[0],)), input=[(frames[0].shape, openvino.Type.u8)]
    )
    advanced = nncf.AdvancedQuantizationParameters(
        # Without VNNI, a CPU saturates on full 8-bit weights, and a bundle must run right on any.
        overflow_fix=nncf.OverflowFix.ENABLE,
        smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=_OUTLIERS_MOVED),
    )
    # Such networks have outliers to move. Their linear layers take most of the time, so the rest stays exact.
    for_layer_norms = {
        "model_type": nncf.ModelType.TRANSFORMER,
        "ignored_scope": nncf.IgnoredScope(types=_SENSITIVE_LAYERS, validate=False),
    }
    has_layer_norms = any(isinstance(module, nn.LayerNorm) for module in network.modules())
    with redirect_stdout(sys.stderr):
        model = nncf.quantize(
            model,
            nncf.Dataset(frames, Tensor.numpy),
            subset_size=len(frames),
            advanced_parameters=advanced,
            **(for_layer_norms if has_layer_norms else {}),
        )
    with tempfile.TemporaryDirectory() as folder:
        openvino.save_model(model, Path(folder, "model.xml"), compress_to_fp16=False)
        return safetensors.numpy.save(
            {part: np.fromfile(Path(folder, f"model.{part}"), np.uint8) for part in _PARTS}
        )


@cache
def _core() -> openvino.Core:
    """One for the process. Each core gives its thread a stack for signals, and restores the last when freed.

    If that one's core was freed first, the next Ctrl-C or SIGTERM is a segmentation fault.
    """
    return openvino.Core()


class Int8Network:
    """Each frame runs on one core, and as many at once as the calling thread has cores in torch."""

    def __init__(self, weights: bytes) -> None:
        parts, core = safetensors.numpy.load(weights), _core()
        cores = os.cpu_count() or 1
        self._model = core.compile_model(
            core.read_model(*(parts[part].tobytes() for part in _PARTS)),
            "CPU",
            # Pinned, the workers of one machine would all choose the same cores.
            {
                "NUM_STREAMS": min(cores, _MOST_STREAMS),
                "INFERENCE_NUM_THREADS": min(cores, _MOST_STREAMS),
                "ENABLE_CPU_PINNING": False,
            },
        )
        self._thread = local()

    def __call__(self, pixels: Tensor) -> Tensor:
        frames, features = _frames(pixels), []
        requests = vars(self._thread).setdefault("requests", [])
        at_once = min(torch.get_num_threads(), len(frames))
        requests += [self._model.create_infer_request() for _ in range(at_once - len(requests))]
        for first in range(0, len(frames), at_once):
            running = list(zip(requests, frames[first : first + at_once], strict=False))
            for request, frame in running:
                request.start_async(frame.numpy())
            for request, _ in running:
                request.wait()
                features.append(request.get_output_tensor().data.copy())
        return torch.from_numpy(np.concatenate(features))
