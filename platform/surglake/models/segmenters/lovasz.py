"""The Lovász-softmax loss (Berman et al., 2018), a convex surrogate of 1 - IoU."""

import torch
from torch import Tensor
from torch.nn import functional as F

from surglake.models.segmenters.output import Total, alone

_BINS = 2**16


def entropy_and_lovasz(scores: Tensor, masks: Tensor, total: Total = alone) -> Tensor:
    """Cross-entropy, which starts fast, plus Lovász, which minds thin tools."""
    # Sorting pixels costs more than a small network does, so the loss sees one per score.
    masks = F.interpolate(masks[:, None], scores.shape[-2:], mode="nearest-exact")[:, 0]
    logits = scores.float()
    labelled = masks < logits.shape[1]
    entropy = F.cross_entropy(logits, masks.long().where(labelled, -100), reduction="sum")
    return entropy / total(labelled.sum()).clamp(min=1) + lovasz_softmax(logits, masks, total)


def lovasz_softmax(logits: Tensor, masks: Tensor, total: Total = alone) -> Tensor:
    """The mean over the classes in the batch, with all its pixels pooled: these images' share of it.

    `logits` is (batch, classes, height, width). Pixels with an id beyond the last class are left out.
    """
    labelled = masks < logits.shape[1]
    probabilities, truth = logits.float().softmax(1).movedim(1, -1)[labelled].T, masks[labelled].long()
    counts = total(torch.bincount(truth, minlength=logits.shape[1]))
    present = counts.nonzero()[:, 0]
    members = truth == present[:, None]
    errors = (members.float() - probabilities[present]).abs()
    weights = torch.empty_like(errors)
    # One class at a time, because sorting takes ten times the memory of what is sorted.
    for row, size in enumerate(counts[present]):
        weights[row] = _weights(errors[row].detach(), members[row], size, total)
    return (errors * weights).sum() / max(1, len(present))


def _weights(errors: Tensor, members: Tensor, size: Tensor, total: Total) -> Tensor:
    """What each pixel adds to 1 - IoU by being wrong, once all those with a larger error are."""
    # NumPy's vectorised sort is several times faster than torch's on a CPU.
    order = torch.from_numpy((-errors).numpy().argsort()) if errors.is_cpu else (-errors).argsort()
    ranked = members[order].float()
    missed = ranked.cumsum(0) - ranked
    added = torch.arange(len(errors), device=errors.device) - missed
    if total is not alone:
        added_elsewhere, missed_elsewhere = _worse_elsewhere(errors[order], ranked, total)
        added, missed = added + added_elsewhere, missed + missed_elsewhere
    union = size + added
    steps = torch.where(ranked > 0, 1, (size - missed) / (union + 1)) / union
    return torch.empty_like(steps).scatter_(0, order, steps)


def _worse_elsewhere(errors: Tensor, members: Tensor, total: Total) -> Tensor:
    """(2, pixels): how many of the other workers' non-members, and members, have a larger error.

    Workers exchange only histograms of their errors, so no worker's memory grows with their number.
    """
    bins = ((1 - errors) * _BINS).long().clamp_(0, _BINS - 1)
    own = errors.new_zeros(2, _BINS).index_add_(1, bins, torch.stack([1 - members, members]))
    others = total(own.clone()) - own
    return (others.cumsum(1) - others / 2)[:, bins]
