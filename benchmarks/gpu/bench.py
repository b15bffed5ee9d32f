"""Timing, checking, and the lines that they print."""

import statistics
import time
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch.nn import functional as F

CPU = torch.device("cpu")
_WARM_UP_CALLS = 3


@dataclass
class Bench:
    device: torch.device
    is_tiny: bool
    passed: int = 0
    failed: int = 0

    def sized(self, full, tiny):
        return tiny if self.is_tiny else full

    def now(self):
        """Once the card has finished all that it was given."""
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return time.perf_counter()

    def seconds(self, work):
        """The median of as many calls as fit in two seconds."""
        for _ in range(self.sized(_WARM_UP_CALLS, 0)):
            work()
        marks = [self.now()]
        while len(marks) < 2 or marks[-1] - marks[0] < self.sized(2, 0):
            work()
            marks.append(self.now())
        return statistics.median(after - before for before, after in pairwise(marks))

    def check(self, row, finding, holds):
        self.passed, self.failed = self.passed + bool(holds), self.failed + (not holds)
        print(f"{'ok    ' if holds else 'FAILED'} {row}: {finding}", flush=True)

    def check_close(self, row, ours, expected, limit):
        error = ((ours.cpu() - expected).norm() / expected.norm()).item()
        self.check(row, f"differs from the CPU's by {error:.1e}, limit {limit:g}", error <= limit)

    def check_vectors(self, row, ours, expected):
        """A stale or misplaced answer can be close, but then it is closer to another frame's."""
        cosine = F.cosine_similarity(ours, expected).min().item()
        in_place = torch.cdist(ours, expected).argmin(1).tolist() == list(range(len(ours)))
        finding = (
            f"lowest cosine with the CPU's {cosine:.4f}{'' if in_place else ', but of the wrong frames'}"
        )
        self.check(row, finding, cosine >= 0.99 and in_place)

    def compare(self, row, eager_s, ours_s, count, unit):
        rates = f"eager fp32 {count / eager_s:,.0f} {unit}/s, surglake {count / ours_s:,.0f} {unit}/s"
        print(f"time   {row}: {rates}: {eager_s / ours_s:.2f}x", flush=True)


@contextmanager
def exact_fp32():
    """By default cuDNN rounds fp32 to ten bits."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def gradients(model):
    return torch.cat([p.grad.flatten().float().cpu() for p in model.parameters() if p.grad is not None])
