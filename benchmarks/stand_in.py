"""A simulated accelerator, which sleeps for a fixed time for each batch and notes when.

As a process's `sitecustomize`, this file makes it the backbone once `FeatureExtractor` is imported.
"""

import os
import sys
import time
from importlib.machinery import PathFinder
from threading import Lock

BATCH = 128
_CARD = Lock()


def compute(frames):
    """STAND_IN_FILE holds the seconds for a batch, and then a line for each batch."""
    with _CARD, open(os.environ["STAND_IN_FILE"], "r+") as file:
        batch_s, started = float(file.readline()), time.time()
        time.sleep(batch_s)
        file.seek(0, os.SEEK_END)
        print(started, time.time(), frames, file=file)


def keep_tensors_on_the_cpu(*modules):
    for module in modules:
        sys.modules[module].to_device = lambda tensor, device: tensor


def _replace_backbone(features):
    import torch

    def network(pixels):
        compute(len(pixels))
        return torch.zeros(len(pixels), 2048)

    def start(self, bundle, device=None):
        self._manifest, self._size = bundle.manifest, (bundle.manifest.settings["size_px"],) * 2
        self._device, self._network, self.precision, self.batch_size = (
            torch.device("cuda"),
            network,
            "bf16",
            BATCH,
        )

    features.FeatureExtractor.__init__ = start
    keep_tensors_on_the_cpu("surglake.models.pixels")


class _AfterItLoads:
    def find_spec(self, name, path=None, target=None):
        if name != "surglake.inference.features":
            return None
        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (load(module), _replace_backbone(module))
        return spec


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _AfterItLoads())
