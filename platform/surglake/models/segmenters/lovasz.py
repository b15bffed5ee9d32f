"""The Lovász-softmax loss (Berman et al., 2018), a convex surrogate of 1 - IoU."""

import torch
from torch import Tensor


def lovasz_softmax(logits: Tensor, masks: Tensor) -> Tensor:
    """The mean over the classes in `masks`, with all the batch's pixels pooled.

    `logits` is (batch, classes, height, width). Pixels with an id beyond the last class are left out.
    """
    labelled = masks < logits.shape[1]
    probabilities, truth = logits.float().softmax(1).movedim(1, -1)[labelled].T, masks[labelled].long()
    present = truth.unique()
    members = (truth == present[:, None]).float()
    errors = (members - probabilities[present]).abs()
    with torch.no_grad():
        # NumPy's vectorised sort is several times faster than torch's on a CPU.
        order = torch.from_numpy((-errors).numpy().argsort(1)) if errors.is_cpu else (-errors).argsort(1)
        ranked = members.gather(1, order)
        sizes = ranked.sum(1, keepdim=True)
        lost = 1 - (sizes - ranked.cumsum(1)) / (sizes + (1 - ranked).cumsum(1))
        steps = lost.diff(dim=1, prepend=torch.zeros_like(sizes))
        weights = torch.empty_like(steps).scatter_(1, order, steps)
    return (errors * weights).sum() / max(1, len(present))
