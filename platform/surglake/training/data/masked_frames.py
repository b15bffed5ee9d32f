"""The frames of a split that have a ground-truth mask, in batches."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surglake.graphs.static import graph_from_mask
from surglake.inference.pictures import Pictures
from surglake.lake.samples import Stored
from surglake.masks import decode_mask, encode_mask
from surglake.models.pixels import frame_size
from surglake.models.runtime import to_device
from surglake.training.data.streaming import (
    StoredFrame,
    collated,
    decode_pictures,
    in_batches,
    stream_batches,
    stream_frames,
)
from surglake.training.worker_group import WorkerGroup


class MaskedFrames:
    """Frames stream from the lake. Masks are a few kilobytes each, and stay in memory as PNG."""

    def __init__(
        self,
        videos: Sequence[tuple[Stored, Stored, list[int]]],
        size: tuple[int, int],
        crop: bool = False,
        group: WorkerGroup | None = None,
    ) -> None:
        """A video is its frames, its masks, and our id for each mask class. `size` is (height, width).

        The workers of `group` divide the reading between them.
        """
        read = (group.map if group else map)(partial(_read, crop), videos)
        self._size = size
        self._videos: list[Pictures] = []
        self._pngs: dict[tuple[int, int], bytes] = {}
        for video, (pictures, pngs) in enumerate(read):
            self._videos.append(pictures)
            self._pngs |= {(video, row): png for row, png in pngs.items()}

    def __len__(self) -> int:
        return len(self._pngs)

    def classes_present(self, class_count: int) -> np.ndarray:
        """(frames, classes) bool."""
        present = np.zeros((len(self), class_count), bool)
        for row, png in zip(present, self._pngs.values(), strict=True):
            row[graph_from_mask(decode_mask(png)).class_ids] = True
        return present

    def batches(
        self, repeats: np.ndarray, batch_size: int, group: WorkerGroup, random: np.random.Generator | None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """This worker's share of (pixels, masks), both uint8, with frame i seen `repeats[i]` times.

        With `random`, the workers share each batch. Without, each has whole batches of its own, in order.
        """
        counts = [np.zeros(len(pictures.frames), int) for pictures in self._videos]
        for (video, row), count in zip(self._pngs, repeats, strict=True):
            counts[video][row] = count
        # A video is listed once for each repeat, so that repeats are shuffled like all other frames.
        copies = [(video, seen) for video, count in enumerate(counts) for seen in range(count.max())]
        wanted = [counts[video] > seen for video, seen in copies]
        listed = [self._videos[video] for video, _ in copies]
        stored = [pictures.frames for pictures in listed]
        if random is None:
            batches = in_batches(stream_frames(stored, wanted, group, None), batch_size)
        else:
            batches = stream_batches(stored, wanted, group, random, batch_size)

        def collate(batch: list[StoredFrame]) -> tuple[Tensor, Tensor]:
            masks = [self._mask(copies[frame.video][0], frame) for frame in batch]
            pixels = decode_pictures(batch, listed, self._size)
            return to_device(pixels, group.device), to_device(torch.stack(masks), group.device)

        return collated(collate, batches)

    def _mask(self, video: int, frame: StoredFrame) -> Tensor:
        mask = torch.tensor(decode_mask(self._pngs[video, frame.position]))
        if box := self._videos[video].box(frame.position):
            # Ingest shrinks a large frame, but not its mask.
            zoom = np.divide(mask.shape[::-1], frame_size(frame.jpeg))
            left, top, right, bottom = np.rint(np.tile(zoom, 2) * box).astype(int)
            mask = mask[top:bottom, left:right]
        return F.interpolate(mask[None, None], self._size, mode="nearest-exact")[0, 0]


def _read(crop: bool, video: tuple[Stored, Stored, list[int]]) -> tuple[Pictures, dict[int, bytes]]:
    """Its located pictures, and the mask of each row that has one."""
    frames, masks, class_ids = video
    by_index = dict(zip(*masks.read(["frame_index", "png"]).to_pydict().values(), strict=True))
    if class_ids != sorted(class_ids):
        ours = np.array([*class_ids, *range(len(class_ids), 256)], np.uint8)
        by_index = {index: encode_mask(ours[decode_mask(png)]) for index, png in by_index.items()}
    indices = frames.read(["frame_index"])["frame_index"].to_pylist()
    return Pictures(frames, crop).located(), {
        row: by_index[i] for row, i in enumerate(indices) if i in by_index
    }
