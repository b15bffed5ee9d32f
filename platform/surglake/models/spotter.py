"""Finding tools in the patches of a frozen trunk, learnt from labels that say only which tools are present.

A tool's tip covers a patch or two, and is lost in a vector that describes the whole frame.
"""

import torch
from torch import Tensor, nn

_MEMBERS, _HIDDEN, _BEST_PATCHES = 4, 64, 2
_PRIOR_LOGIT = -2.0
"""Most tools are absent most of the time."""


class Spotter(nn.Module):
    """Each member scores every patch for every tool. A frame's score is that of its best patches."""

    def __init__(self, width: int, tool_count: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(
            nn.Sequential(nn.Linear(width, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, tool_count))
            for _ in range(_MEMBERS)
        )

    def forward(self, patches: Tensor) -> Tensor:
        """(B, patches, width) to (members, B, tools) logits."""
        scores = torch.stack([member(patches) for member in self.members]).float()
        return scores.topk(min(_BEST_PATCHES, patches.shape[1]), dim=2).values.mean(dim=2) + _PRIOR_LOGIT
