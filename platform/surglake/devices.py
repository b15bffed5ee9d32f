"""Which device runs the networks. On a machine with no GPU, deciding does not import torch."""

import ctypes
import logging
import os
import platform
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from surglake.models.gpu_probe import Card, try_cards, try_cards_apart
from surglake_schemas.errors import UsageError

DEVICE_VARIABLE = "SURGLAKE_DEVICE"
AUTO, CPU, CUDA = "auto", "cpu", "cuda"

_usable: dict[str, list[int]] = {}


def wanted_device(name: str | None = None) -> str:
    """`name`, or else what this process was asked to use."""
    name = name or os.environ.get(DEVICE_VARIABLE) or AUTO
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", name):
        raise UsageError(f"There is no device {name!r}: choose auto, cpu, cuda, or one card, such as cuda:0")
    return name


def ask_for_device(name: str) -> None:
    """For every network in this process, and for the work that it gives to Ray."""
    os.environ[DEVICE_VARIABLE] = wanted_device(name)


def choose_device(name: str | None = None) -> str:
    """`cpu` or `cuda:N`, for a network that this process is about to run."""
    return _first_device(wanted_device(name))


def usable_gpus() -> list[int]:
    """The cards to give to workers. This process gets no CUDA context from asking."""
    wanted = wanted_device()
    if wanted not in _usable:
        _usable[wanted] = list(_working(wanted, try_cards_apart))
    return _usable[wanted]


def cpu_only(reason: str, name: str | None = None) -> str:
    """The device for a network that no GPU can run. Whoever asked for one is told."""
    if wanted_device(name).startswith(CUDA):
        _say_once(reason)
    return CPU


def why_no_card() -> str | None:
    """What shows, without torch, that there is nothing to probe."""
    if platform.system() == "Darwin":
        return "a Mac's GPU is not supported"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every card"
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None if _is_torch_for_amd() else "no NVIDIA driver (libcuda.so.1) was found"
    return None


def report_faults(wanted: str, faults: Sequence[str], any_works: bool) -> None:
    """Only `auto` may fall back to the CPU."""
    causes = "; ".join(faults)
    if not any_works and wanted != AUTO:
        raise UsageError(
            f"The device {wanted} cannot be used: {causes or 'there is no GPU'}. Choose cpu or auto"
        )
    if faults:
        _say_once(f"{'Leaving out a GPU' if any_works else 'Using the CPU, not a GPU'}: {causes}")


def _is_torch_for_amd() -> bool:
    """Such a build calls its cards cuda too."""
    torch = find_spec("torch")
    return bool(torch and torch.origin and (Path(torch.origin).parent / "lib/libtorch_hip.so").exists())


@cache
def _first_device(wanted: str) -> str:
    numbers = _usable[wanted] if wanted in _usable else _working(wanted, try_cards)
    return next((f"{CUDA}:{number}" for number in numbers), CPU)


def _working(wanted: str, probe: Callable[[int | None], Iterable[Card]]) -> Iterator[int]:
    if wanted == CPU:
        return
    if absence := why_no_card():
        # Nobody expects a GPU of a machine that has none, but every Mac has one.
        if wanted != AUTO or platform.system() == "Darwin":
            report_faults(wanted, [absence], any_works=False)
        return
    only = wanted.partition(":")[2]
    faults: list[str] = []
    any_works = False
    for card in probe(int(only) if only else None):
        if card.fault is None:
            any_works = True
            report_faults(wanted, faults, any_works)  # Now, as the caller may want no second card.
            faults.clear()
            yield card.number or 0
        else:
            faults.append(card.fault if only or card.number is None else f"cuda:{card.number}: {card.fault}")
    report_faults(wanted, faults, any_works)


@cache
def _say_once(message: str) -> None:
    logging.getLogger("surglake").warning(message)
