"""The arithmetic that suits a device, and weights to and from bytes."""

import copy
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

Network = TypeVar("Network", bound=nn.Module)
PRECISION_NAMES = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}


def fast_dtype(device: torch.device) -> torch.dtype:
    """Half precision only where the hardware computes it: emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16
    # oneDNN can be told to keep to older instructions, and then has no bf16 whatever the CPU has.
    has_bf16 = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.bfloat16 if has_bf16 else torch.float32


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Through pinned memory, so that the copy to a GPU does not wait for the step before it."""
    if tensor.device.type == "cpu" and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor


@contextmanager
def thread_for_each_core(items: int) -> Iterator[ThreadPoolExecutor]:
    """Batches side by side, a core each, beat all cores on one batch, and keep them busy while decoding."""
    cores = torch.get_num_threads()
    threads = max(1, min(cores, items))
    pool = ThreadPoolExecutor(threads, initializer=use_cores, initargs=(cores // threads,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def use_cores(count: int) -> None:
    torch.get_num_threads()  # A thread's first call resets it to the process's number.
    torch.set_num_threads(count)


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


def dump_tensors(tensors: dict[str, Tensor]) -> bytes:
    # Copies, because safetensors refuses tensors that share memory or are channels-last.
    plain = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
    return safetensors.torch.save(plain)


def with_weights(network: Network, weights: bytes) -> Network:
    network.load_state_dict(safetensors.torch.load(weights))
    return network.eval().requires_grad_(False)


@torch.no_grad()
def fold_batch_norms(network: Network, example: Tensor) -> Network:
    """A copy, for inference, with each batch norm folded into the convolution that feeds it.

    The pairs are found by running `example`. If a convolution also feeds something else, folding changes the
    output, and the network is returned as it is.
    """
    if not any(isinstance(module, nn.BatchNorm2d) for module in network.modules()):
        return network
    folded = copy.deepcopy(network).eval()
    last: list[Any] = [None, None]
    pairs: list[tuple[nn.Conv2d, str]] = []
    names = {module: name for name, module in folded.named_modules()}

    def watch(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(module, nn.Conv2d):
            last[:] = module, output
        elif inputs[0] is last[1]:
            pairs.append((last[0], names[module]))

    hooks = [m.register_forward_hook(watch) for m in names if isinstance(m, nn.Conv2d | nn.BatchNorm2d)]
    expected = folded(example)
    for hook in hooks:
        hook.remove()
    for convolution, name in pairs:
        norm: Any = folded.get_submodule(name)
        convolution.weight, convolution.bias = fuse_conv_bn_weights(
            convolution.weight,
            convolution.bias,
            norm.running_mean,
            norm.running_var,
            norm.eps,
            norm.weight,
            norm.bias,
        )
        # timm's batch norms carry their activation.
        folded.set_submodule(name, getattr(norm, "act", nn.Identity()))
    return folded if (folded(example) - expected).norm() <= 1e-3 * expected.norm() else network
