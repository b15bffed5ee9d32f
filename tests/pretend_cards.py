"""Cards that torch counts, and whose test kernel works or fails. The arithmetic is the CPU's.

PRETEND_CARDS lists them, each as `ok` or a key of FAULTS. As a process's `sitecustomize`, this file gives
them to torch if and when that is imported.
"""

import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

FAULTS = {
    "old": "CUDA error: no kernel image is available for execution on the device\nCompile with...",
    "full": "CUDA error: out of memory",
}


def visible_cards():
    cards, visible = os.environ["PRETEND_CARDS"].split(","), os.environ.get("CUDA_VISIBLE_DEVICES")
    return cards if visible is None else [cards[int(number)] for number in visible.split(",") if number]


def give_cards(torch, patch=setattr):
    """Returns the cards on which this process has run a kernel, and so would hold a context."""
    ones, touched = torch.ones, []

    def ones_on_a_card(*size, **options):
        if str(options.get("device")).startswith("cuda"):
            touched.append(torch.device(options.pop("device")).index or 0)
            card = visible_cards()[touched[-1]]
            if card == "crash":
                os._exit(139)
            if card in FAULTS:
                raise RuntimeError(FAULTS[card])
        return ones(*size, **options)

    patch(torch, "ones", ones_on_a_card)
    patch(torch.cuda, "init", lambda: None)
    patch(torch.cuda, "device_count", lambda: len(visible_cards()))
    return touched


def environment_with(cards, folder):
    """For other processes. Any library can stand in for the driver, which is only looked for."""
    folder.mkdir(exist_ok=True)
    maps = Path("/proc/self/maps").read_text().split()
    (folder / "libcuda.so.1").symlink_to(next(word for word in maps if "/libm.so" in word))
    (folder / "sitecustomize.py").symlink_to(__file__)
    return {"PRETEND_CARDS": cards, "PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(folder)}


class _AfterTorchLoads:
    def find_spec(self, name, path=None, target=None):
        if name != "torch":
            return None
        spec = PathFinder.find_spec(name)
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda torch: (load(torch), give_cards(torch))
        return spec


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _AfterTorchLoads())
