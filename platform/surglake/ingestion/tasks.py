"""The work that workers do. A task writes one file for one video, which the driver then commits."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from surglake.ingestion.payloads import FeatureArray, read_features, read_image, read_mask_png
from surglake.lake.redactions import redacted_jpegs
from surglake.lake.samples import Columns, Slot
from surglake.readers.coco.drawing import Drawing
from surglake.readers.records import MaskClasses
from surglake.scheduling import WriteResult, equal_slices
from surglake.storage import Location
from surglake.video import VideoInfo, encode_frame, sample_jpegs
from surglake.video.hiding import Hiding
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.base import Sampling

_DECODE_PIXELS_PER_S = 1.5e9
_IMAGE_PIXELS_PER_S = 6e7
"""Rough speeds of one core. They decide how work is cut up, and whether Ray is worth starting."""
ONE_VIDEOS_ERRORS = (SurglakeError, OSError, ValueError, ArithmeticError, MemoryError)
"""What a malformed file can make a decoder raise. It fails that video, and stops no other."""
Warn = Callable[[str], None]


class Still(NamedTuple):
    frame_index: int
    time_s: float
    source: Location | Drawing


@dataclass(frozen=True)
class DecodeTask:
    slot: Slot
    source: Location
    info: VideoInfo
    offset_s: float
    sampling: Sampling
    samples: range
    redactions: tuple[Hiding, ...] = ()

    @property
    def cost_s(self) -> float:
        pixels = len(self.samples) * self.info.width * self.info.height
        return 0.02 + pixels * (self.info.native_fps / self.sampling.fps + 3) / _DECODE_PIXELS_PER_S

    def split(self, count: int) -> list["DecodeTask"]:
        return [
            replace(self, samples=self.samples[s])
            for s in equal_slices(len(self.samples), count if self.info.is_seekable else 1)
        ]

    def rows(self, warn: Warn) -> Iterator[Columns]:
        damaged_s: list[float] = []
        samples = sample_jpegs(self.source, self.sampling, self.samples, self.offset_s, damaged_s.append)
        next_index = self.samples.start
        while batch := list(islice(samples, self.slot.table.rows_per_group)):
            next_index += len(batch)
            indices, times_s, jpegs = zip(*batch, strict=True)
            blanked = redacted_jpegs(jpegs, times_s, self.redactions, self.sampling.jpeg_quality)
            yield {"frame_index": indices, "time_s": times_s, "jpeg": blanked}
        if next_index != self.samples.stop:
            raise SurglakeError(
                f"{self.source.name} cannot be decoded after {next_index / self.sampling.fps:g} s"
            )
        if damaged_s:
            warn(f"{self.source.name} has damaged frames from {min(damaged_s):.1f} to {max(damaged_s):.1f} s")


@dataclass(frozen=True)
class ImageTask:
    """Still frames, or with `classes` masks."""

    slot: Slot
    stills: list[Still]
    pixels: int
    sampling: Sampling
    classes: MaskClasses | None = None
    redactions: tuple[Hiding, ...] = ()

    @property
    def cost_s(self) -> float:
        return len(self.stills) * (3e-4 + self.pixels / _IMAGE_PIXELS_PER_S)

    def split(self, count: int) -> list["ImageTask"]:
        return [replace(self, stills=self.stills[s]) for s in equal_slices(len(self.stills), count)]

    def rows(self, warn: Warn) -> Iterator[Columns]:
        for batch in equal_slices(len(self.stills), math.ceil(len(self.stills) / 8)):
            indices, times_s, sources = zip(*self.stills[batch], strict=True)
            if self.classes:
                payload = {"png": [read_mask_png(source, self.classes) for source in sources]}
            else:
                jpegs = [encode_frame(read_image(source), self.sampling) for source in sources]
                payload = {
                    "jpeg": redacted_jpegs(jpegs, times_s, self.redactions, self.sampling.jpeg_quality)
                }
            yield {"frame_index": indices, "time_s": times_s, **payload}


@dataclass(frozen=True)
class FeatureTask:
    """Sample k takes the row that is current at its time, as it would a frame."""

    slot: Slot
    array: FeatureArray
    fps: float
    frame_count: int

    @property
    def cost_s(self) -> float:
        return 0.005 + self.array.rows * self.array.width / 5e7

    def split(self, count: int) -> list["FeatureTask"]:
        return [self]

    def rows(self, warn: Warn) -> Iterator[Columns]:
        features, indices = read_features(self.array), np.arange(self.frame_count)
        rows = np.minimum((indices * self.array.fps / self.fps + 1e-6).astype(int), len(features) - 1)
        yield {"frame_index": indices, "time_s": indices / self.fps, "vector": features[rows]}


WriteTask = DecodeTask | ImageTask | FeatureTask


def run_task(task: WriteTask) -> WriteResult:
    warnings: list[str] = []
    try:
        return WriteResult(task.slot, task.slot.write(task.rows(warnings.append)), None, warnings)
    except ONE_VIDEOS_ERRORS as error:
        return WriteResult(task.slot, None, str(error), warnings)
