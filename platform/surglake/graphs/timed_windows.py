"""Windows whose nodes know their age in seconds, and what their class has done in the surgery so far."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from surglake.graphs.descriptor import GEOMETRY_WIDTH
from surglake.graphs.windows import WindowBuilder, Windows

POOLS = 3
"""The present, the rest of the window, and the last sightings."""
_FADING_S = (7, 30, 120)


@dataclass(frozen=True)
class TimedWindowBuilder(WindowBuilder):
    """With `history`, each class that has left the window adds its last sighting as a node."""

    fps: float = 1
    history: bool = False

    @property
    def feature_width(self) -> int:
        measures = 2 * self.position + self.size + (1 + len(_FADING_S)) * self.time + self.history
        return self.class_count * (1 + measures) + measures + self.embedding_width

    def build(self, descriptors: Tensor, rows: Tensor, history: Tensor | None = None) -> Windows:
        """`history` is (windows, 2, classes): in how many samples each was seen, and how many samples ago."""
        slots, edge_index, window_ids, class_ids, lags = self._join(descriptors, rows)
        count, ages = self.class_count, (lags * self.dilation).float()
        x, y, share = slots[:, count : count + GEOMETRY_WIDTH].unbind(1)
        # Each is scaled to spread over a few units. Tools are small, so sizes go by their logarithm.
        measures = [6 * x - 3, 6 * y - 3] * self.position + [((share + 1e-4).log() + 5) / 2] * self.size
        is_now = (lags == 0) & (self.time or self.steps == 1)
        pools = torch.stack([is_now, ~is_now / max(1, self.steps - 1), torch.zeros_like(x)], 1)
        embeddings = slots[:, count + GEOMETRY_WIDTH :]

        if history is not None:
            totals, idle = history.unbind(1)
            is_gone = totals > 0
            is_gone[window_ids, class_ids] = False
            windows, classes = is_gone.nonzero(as_tuple=True)
            added = len(windows)
            loops = torch.arange(len(lags), len(lags) + added, device=rows.device)
            edge_index = torch.cat([edge_index, loops.expand(2, -1)], 1)
            window_ids, class_ids = torch.cat([window_ids, windows]), torch.cat([class_ids, classes])
            ages, embeddings = torch.cat([ages, idle[is_gone]]), F.pad(embeddings, (0, 0, 0, added))
            pools = torch.cat([pools, pools.new_tensor([0, 0, 1]).expand(added, -1)])
            measures = [F.pad(values, (0, added)) for values in measures]
            measures.append((totals[window_ids, class_ids] / self.fps).log1p() / 3)
        if self.time:
            measures += [
                (ages == 0).float(),
                *((-ages / self.fps / fading_s).exp() for fading_s in _FADING_S),
            ]

        # A measure comes once for all classes, and again in its class's own columns, since a cannula at the
        # pupil does not mean what a lens there does.
        shared = torch.stack([torch.ones_like(ages), *measures], 1)
        own = shared.new_zeros(len(ages), count, shared.shape[1])
        own[torch.arange(len(ages), device=rows.device), class_ids] = shared
        features = torch.cat([own.flatten(1), shared[:, 1:], embeddings], 1)
        return Windows(features, edge_index, window_ids, class_ids, ages, pools)
