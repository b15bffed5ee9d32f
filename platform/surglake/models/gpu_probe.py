"""Running a kernel on each GPU. Counting them is not enough: torch also counts those that it cannot use."""

import json
import subprocess
import sys
import warnings
from collections.abc import Iterator
from typing import NamedTuple

_TIMEOUT_S = 300


class Card(NamedTuple):
    number: int | None
    """As in `cuda:0`. None where the fault is with every card."""
    fault: str | None


def try_cards(only: int | None = None) -> Iterator[Card]:
    """In this process, which keeps a CUDA context on each card that it gets as far as."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.init()
        count = torch.cuda.device_count()
    except Exception as error:
        yield Card(None, _first_line(error))
        return
    for number in range(count) if only is None else [only]:
        yield Card(number, _fault(number) if number < count else f"torch sees only {count}, counted from 0")


def try_cards_apart(only: int | None = None) -> list[Card]:
    """In a child process, so that no card's memory stays taken."""
    command = [sys.executable, "-P", __file__, json.dumps(only)]
    try:
        child = subprocess.run(command, capture_output=True, text=True, timeout=_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return [Card(None, f"a test kernel did not finish in {_TIMEOUT_S} s")]
    if child.returncode:
        last_words = child.stderr.strip().rpartition("\n")[2] or f"exit code {child.returncode}"
        return [Card(None, f"a test kernel crashed ({last_words})")]
    return [Card(*card) for card in json.loads(child.stdout.splitlines()[-1])]


def _fault(number: int) -> str | None:
    import torch

    try:
        # Torch's own kernels, cuBLAS and cuDNN each have their own list of the cards that they support.
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(1, 1, 2, 2, device=f"cuda:{number}")
            total = torch.conv2d(ones @ ones, ones).item()
    except Exception as error:
        return _first_line(error)
    return None if total == 8 else f"a test kernel gave {total} in place of 8"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


if __name__ == "__main__":
    print(json.dumps(list(try_cards(json.loads(sys.argv[1])))))
