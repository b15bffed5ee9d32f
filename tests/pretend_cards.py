"""Cards that torch counts, and whose test kernel works or fails. The arithmetic is the CPU's.

PRETEND_CARDS lists them, each as `ok` or a key of FAULTS. As a process's `sitecustomize`, this file gives
them to torch if and when that is imported. If PRETEND_NOTES names a folder, a worker that is given a card
leaves a note there, and computes on the CPU.
"""

import os
import sys
import time
from collections import namedtuple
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


CardUser = namedtuple("CardUser", "pid node title")


def card_users(notes):
    """Oldest first."""
    found = [(note.name.split("-")[1], *note.read_text().split("\n")) for note in sorted(notes.glob("*-*"))]
    return [CardUser(int(pid), node, title) for pid, node, title in found]


def _note_a_card_user(title=None):
    notes = Path(os.environ["PRETEND_NOTES"])
    if not list(notes.glob(f"*-{os.getpid()}")):
        title = title or Path("/proc/self/cmdline").read_text().strip("\0 ")
        (draft := notes / str(os.getpid())).write_text(f"{Path.home().name}\n{title}")
        draft.rename(notes / f"{time.time_ns()}-{os.getpid()}")


def _choose_the_cpu(devices):
    choose = devices._first_device

    def on_the_cpu(wanted):
        if choose(wanted) != "cpu":
            _note_a_card_user()
        return "cpu"

    devices._first_device = on_the_cpu


def _train_on_the_cpu(manager):
    """A worker that is joining others has the title of that task, not its own."""
    devices = manager.CUDATorchDeviceManager
    devices.get_devices = lambda _: _note_a_card_user("RayTrainWorker") or [manager.torch.device("cpu")]


def _meet_over_gloo(distributed):
    meet = distributed.init_process_group
    distributed.init_process_group = lambda backend, *rest, **options: meet("gloo", *rest, **options)


class _AfterLoading:
    def __init__(self, changes):
        self._changes = changes

    def find_spec(self, name, path=None, target=None):
        if name not in self._changes:
            return None
        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (load(module), self._changes[name](module))
        return spec


if __name__ == "sitecustomize":
    computing = {
        "surglake.devices": _choose_the_cpu,
        "ray.air._internal.device_manager.nvidia_gpu": _train_on_the_cpu,
        "torch.distributed": _meet_over_gloo,
    }
    sys.meta_path.insert(
        0, _AfterLoading({"torch": give_cards, **(computing if "PRETEND_NOTES" in os.environ else {})})
    )
