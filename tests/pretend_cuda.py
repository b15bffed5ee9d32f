"""A CUDA device that computes on the CPU, but like a real one refuses to mix its tensors with the CPU's.

It knows which storages are on the card. It has no streams, graphs, collectives or limit to its memory.
"""

import threading
import weakref
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from surglake import devices
from surglake.models.fast.replay import Replayed

CUDA, CPU, aten = torch.device("cuda", 0), torch.device("cpu"), torch.ops.aten
_ON_CARD = weakref.WeakSet()
_PROPERTIES = {Tensor.device.__get__: CUDA, Tensor.is_cuda.__get__: True, Tensor.is_cpu.__get__: False}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
"""A tensor on the card may be indexed from the CPU, but not the reverse."""


def _storage(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage()


def is_on_card(tensor):
    return _storage(tensor) in _ON_CARD


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _names(kind, value):
    return isinstance(value, str | torch.device) and str(value).partition(":")[0] == kind


def _moved(tensor, to_card):
    if is_on_card(tensor) != to_card:
        tensor = tensor.clone()
        (_ON_CARD.add if to_card else _ON_CARD.discard)(_storage(tensor))
    return tensor


class _Transfers(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        values = [*arguments, *options.values()]
        if function in _PROPERTIES and is_on_card(arguments[0]):
            return _PROPERTIES[function]
        if (
            function in (Tensor.numpy, Tensor.__array__)
            and is_on_card(arguments[0])
            and not options.get("force")
        ):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if function is Tensor.pin_memory:
            return arguments[0]
        if function in (torch._C._nn._parse_to, torch.device):
            return function(*arguments, **options)
        if any(_names("cuda", value) for value in values):
            arguments = [CPU if _names("cuda", value) else value for value in arguments]
            result = function(*arguments, **{k: CPU if _names("cuda", v) else v for k, v in options.items()})
            return _moved(result, True) if isinstance(result, Tensor) else result
        result = function(*arguments, **options)
        if function is Tensor.cpu or (function is Tensor.to and any(_names("cpu", v) for v in values)):
            return _moved(result, False)
        if function is Tensor.to and isinstance(values[1], Tensor):
            return _moved(result, is_on_card(values[1]))
        if function is Tensor.new_tensor:
            return _moved(result, is_on_card(arguments[0]))
        return result


class _Kernels(TorchDispatchMode):
    count = 0
    """Of those that ran on the card."""

    def __torch_dispatch__(self, kernel, types, arguments=(), options=None):
        inputs = _tensors((arguments, options))
        if kernel is aten.copy_.default or not any(map(is_on_card, inputs)):
            return kernel(*arguments, **(options or {}))
        # Autograd makes its own tensors in C++, where the card cannot be named.
        if torch._C._current_graph_task_id() == -1:
            checked = inputs[:1] if kernel.overloadpacket in _INDEXING else inputs
            if any(tensor.dim() and tensor.numel() and not is_on_card(tensor) for tensor in checked):
                raise RuntimeError(f"Expected all tensors to be on the same device, in {kernel}")
        _Kernels.count += 1
        result = kernel(*arguments, **(options or {}))
        _ON_CARD.update(map(_storage, _tensors(result)))
        return result


def _rerun_in_place_of_a_graph(replayed, example):
    outputs = replayed._network(example)
    return SimpleNamespace(replay=lambda: outputs.copy_(replayed._network(example))), example, outputs


@contextmanager
def pretend_cuda():
    """Here, and in threads that start meanwhile. Yields a function that counts the card's kernels so far."""
    run, start_autocast, before = threading.Thread.run, torch.autocast.__init__, _Kernels.count

    def run_with_the_card(thread):
        with _Transfers(), _Kernels():
            run(thread)

    with pytest.MonkeyPatch.context() as patch, _Transfers(), _Kernels():
        patch.setattr(threading.Thread, "run", run_with_the_card)
        patch.setattr("surglake.models.pixels._FEEDING_A_GPU", SimpleNamespace(map=map))
        patch.setattr(devices, "_first_device", lambda wanted: "cpu" if wanted == "cpu" else str(CUDA))
        patch.setattr(
            torch.autocast,
            "__init__",
            lambda self, device_type, *a, **k: start_autocast(self, "cpu", *a, **k),
        )
        patch.setattr(torch, "is_autocast_enabled", lambda _=None, ask=torch.is_autocast_enabled: ask("cpu"))
        patch.setattr(torch, "get_autocast_dtype", lambda _, ask=torch.get_autocast_dtype: ask("cpu"))
        patch.setattr(torch.nn.RNNBase, "flatten_parameters", lambda _: None)  # It calls cuDNN.
        patch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
        patch.setattr(torch.cuda, "mem_get_info", lambda _: (8 * 2**30,) * 2)
        patch.setattr(torch.cuda, "device", nullcontext)
        patch.setattr(Replayed, "_capture", _rerun_in_place_of_a_graph)
        yield lambda: _Kernels.count - before
