"""Finding tools in the patches of a frozen trunk, learnt from labels that say only which tools are present.

A tool's tip covers a patch or two, and is lost in a vector that describes the whole frame.
"""

import torch
from torch import Tensor, nn

from surglake.models.feature_layout import FeatureParts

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
        return self._best_patches(patches).values.mean(dim=2) + _PRIOR_LOGIT

    def learning(self, patches: Tensor) -> Tensor:
        """As `forward`, with the same gradients for half the work: only the best patches have any."""
        with torch.no_grad():
            best = self._best_patches(patches).indices
        torch.clear_autocast_cache()  # It holds copies of the weights that no gradient reaches.
        frames = torch.arange(len(patches), device=patches.device)[:, None, None]
        scores = [member(patches[frames, rows]) for member, rows in zip(self.members, best, strict=True)]
        return torch.stack(scores).float().diagonal(dim1=3, dim2=4).mean(dim=2) + _PRIOR_LOGIT

    def with_tools(self, features: Tensor, patches: Tensor) -> Tensor:
        """The `FeatureParts` of a backbone, side by side."""
        # For a rare tool, some members learn its surroundings instead, and stay silent on a new patient.
        tool_logits = self(patches.float()).amax(dim=0)
        return torch.cat(tuple(FeatureParts(tool_logits=tool_logits, appearance=features.float())), dim=1)

    def locate(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """For one frame: each tool's logit, and (tools, best) positions of the patches that gave it."""
        scores, positions = (part[:, 0] for part in self._best_patches(patches[None]))
        logits, members = (scores.mean(dim=1) + _PRIOR_LOGIT).max(dim=0)
        return logits, positions[members, :, torch.arange(len(members))]

    def _best_patches(self, patches: Tensor) -> torch.return_types.topk:
        """(members, B, best, tools) scores and positions."""
        scores = torch.stack([member(patches) for member in self.members]).float()
        return scores.topk(min(_BEST_PATCHES, patches.shape[1]), dim=2)
