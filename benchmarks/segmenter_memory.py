"""The tensors alive at the peak of a training step of the default GPU segmenter, counted without a GPU.

The peak is in the loss. The network runs on shapes alone, in bf16, and the loss on a sixteenth of a frame.
cuDNN's workspace, the allocator's slack and the CUDA context come on top.
"""

import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from surglake.kinds.segmenter import build
from surglake.models.segmenters.output import PixelScores
from surglake.training.plan import Request, settings_for

CLASSES, FRAME = 17, (544, 960)


class LiveBytes(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.sizes: dict[int, int] = {}
        self.now = self.peak = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        for storage in (leaf.untyped_storage() for leaf in tree_leaves(result) if torch.is_tensor(leaf)):
            if (key := storage._cdata) not in self.sizes:
                self.sizes[key] = storage.nbytes()
                self.now += storage.nbytes()
                weakref.finalize(storage, self._free, key)
        self.peak = max(self.peak, self.now)
        return result

    def _free(self, key: int) -> None:
        self.now -= self.sizes.pop(key)


def main() -> None:
    settings = settings_for(Request("segmenter", "", "", has_gpu=True))
    with torch.device("meta"):
        network = build(settings, CLASSES).train().bfloat16()
    weights = 16 * sum(weight.numel() for weight in network.parameters())  # With gradients and two moments.

    height, width = (side // 4 for side in FRAME)
    heads = [torch.randn(1, CLASSES, height // 8, width // 8, requires_grad=True) for _ in range(2)]
    masks = torch.randint(CLASSES, (1, height, width), dtype=torch.uint8)
    with LiveBytes() as loss:
        network.loss(PixelScores(heads[0], auxiliary=heads[1]), masks).backward()

    for card, network.saves_memory in (("20 GiB or more", False), ("less", True)):
        with LiveBytes() as forward:
            output = network(torch.empty(2, 3, *FRAME, dtype=torch.bfloat16, device="meta"))
        frame = forward.now / 2 + 16 * loss.peak
        del output
        print(f"On a card of {card}: {weights / 1e9:.1f} GB, and {frame / 1e9:.2f} GB for each frame")


if __name__ == "__main__":
    main()
