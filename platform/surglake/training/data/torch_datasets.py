"""Torch datasets for a training loop of one's own. They hold no open file, so workers can share them."""

import io
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset
from torchvision.transforms.functional import pil_to_tensor

from surglake.lake import Lake
from surglake.lake.arrays import feature_rows, labelled_rows
from surglake.models.pixels import decode
from surglake.timeline import UNLABELLED, tool_presence
from surglake_schemas.errors import UsageError


class FrameDataset(Dataset[dict[str, Any]]):
    """The sampled frames of a dataset, each read from the lake when it is asked for.

    An item is a dict of `image`, a (3, height, width) uint8 RGB tensor; `phase`, a position in `phases`
    or -1 where there is no label; `tools`, a float32 tensor with 1 or 0 for each of `tools`, or -1 where
    there is no label; `video_id`; and `time_s`.

    Args:
        lake: A `Lake`, a folder or `s3://bucket/prefix`.
        dataset: Needed if the lake holds several.
        split: `train`, `val` or `test`. By default, every video.
        size_px: Stretch each frame to this square. By default frames keep their stored size, which may
            differ between videos. Either way they are whole, with any borders.
        transform: Called on each image tensor, such as a `torchvision.transforms.v2` transform.

    Attributes:
        phases: The phases' names.
        tools: The tools' names.
    """

    def __init__(
        self,
        lake: Lake | str | os.PathLike[str] | None = None,
        dataset: str | None = None,
        *,
        split: str | None = None,
        size_px: int | None = None,
        transform: Callable[[Tensor], Any] | None = None,
    ) -> None:
        if size_px is not None and size_px < 1:
            raise UsageError(f"A frame cannot be {size_px} pixels wide")
        lake = lake if isinstance(lake, Lake) else Lake(lake)
        record = lake.dataset(dataset)
        self.phases, self.tools = record.phases, record.tools
        self._size_px, self._transform = size_px, transform
        found = labelled_rows(lake, record.dataset, split, lake.frames(record.dataset), "frames")
        self._videos = [(rows, *rows.grid()) for rows in found.values()]
        self._starts = np.cumsum([0, *(len(rows.stored) for rows in found.values())])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(len(self))[index]
        video = int(np.searchsorted(self._starts, index, "right")) - 1
        (rows, phases, times_s), row = self._videos[video], index - int(self._starts[video])
        [jpeg] = rows.stored.take("jpeg", [row])
        if self._size_px:
            image = decode([jpeg], (self._size_px, self._size_px))[0].contiguous()
        else:
            image = pil_to_tensor(Image.open(io.BytesIO(jpeg), formats=["JPEG"]).convert("RGB"))
        return {
            "image": self._transform(image) if self._transform else image,
            "phase": int(phases[row]),
            "tools": torch.from_numpy(tool_presence(rows.labels, times_s[row : row + 1], self.tools)[0]),
            "video_id": rows.stored.slot.video_id,
            "time_s": float(times_s[row]),
        }


class SequenceDataset(Dataset[dict[str, Any]]):
    """The whole videos of a dataset as sequences of features, each read when it is asked for.

    An item is a dict of `video_id` and the tensors `features`, `phases` and `times_s`, as in `VideoArrays`.

    Args:
        lake: A `Lake`, a folder or `s3://bucket/prefix`.
        dataset: Needed if the lake holds several.
        split: `train`, `val` or `test`. By default, every video.
        backbone: Whose features: a backbone, or `imported`. Needed if the dataset has several kinds.

    Attributes:
        phases: The phases' names.
    """

    def __init__(
        self,
        lake: Lake | str | os.PathLike[str] | None = None,
        dataset: str | None = None,
        *,
        split: str | None = None,
        backbone: str | None = None,
    ) -> None:
        lake = lake if isinstance(lake, Lake) else Lake(lake)
        self.phases = lake.dataset(dataset).phases
        self._videos = list(feature_rows(lake, dataset, split, backbone).items())

    def __len__(self) -> int:
        return len(self._videos)

    def __getitem__(self, index: int) -> dict[str, Any]:
        video_id, rows = self._videos[index]
        return {
            "video_id": video_id,
            **{name: torch.from_numpy(a) for name, a in vars(rows.arrays()).items()},
        }

    @staticmethod
    def collate(items: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """A DataLoader's `collate_fn`. It pads at the end, with 0 and the phase -1, and adds `lengths`."""
        padded = {
            name: pad_sequence([item[name] for item in items], batch_first=True, padding_value=padding)
            for name, padding in (("features", 0), ("phases", UNLABELLED), ("times_s", 0))
        }
        lengths = torch.tensor([len(item["phases"]) for item in items])
        return {"video_id": [item["video_id"] for item in items], **padded, "lengths": lengths}
