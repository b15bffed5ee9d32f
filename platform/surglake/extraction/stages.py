"""The stages that take stored frames through an image network: read, decode, infer and write.

Each is a plain function of a piece of one video. They run side by side, on threads here or on Ray Data.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from surglake.extraction.faults import describe, is_transient
from surglake.inference.pictures import Pictures, boxes_of, view_columns
from surglake.lake.samples import Columns, Slot
from surglake.prefetching import map_ahead
from surglake.scheduling import WriteResult
from surglake.video.finder import Glance, View, glance
from surglake_schemas.errors import ErasedError

_READS_AT_ONCE = 3
_WRITES_AT_ONCE = 4


@dataclass(frozen=True, eq=False)
class Piece:
    """Consecutive frames of one video, which become one file. Each stage drops what it has used up."""

    slot: Slot
    pictures: Pictures
    rows: range
    is_written: bool = False
    """By an earlier attempt. It is read again only for the picture finder's sake."""
    error: str | None = None
    """What is wrong with its data. The later stages pass such a piece on."""
    columns: Columns = field(default_factory=dict)
    jpegs: Sequence[bytes] = ()
    views: list[View] | None = None
    sizes: Sequence[tuple[int, int]] = ()
    """Each stored frame's width and height."""
    pixels: np.ndarray | None = None
    """(frames, height, width, 3) uint8, at the network's size."""

    def batches(self, size: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Of its pixels, each with the positions that it covers."""
        assert self.pixels is not None
        for start in range(0, len(self.rows), size):
            yield slice(start, start + size), self.pixels[start : start + size]


class Written(NamedTuple):
    rows: range
    result: WriteResult


@dataclass(frozen=True)
class Stages:
    """For one network. Small and picklable."""

    size: tuple[int, int]
    """The height and width that it takes."""
    network: Callable[[Piece], Columns]
    """What it makes of a decoded piece."""
    stored_form: Callable[[Columns], Columns] = dict
    """Work on those columns that needs no GPU."""

    def read(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """`pieces` are all those of each video, in order, since a view depends on the frames before it."""
        needed = (piece for piece in pieces if piece.pictures.are_cropped or not piece.is_written)
        video_id = error = None
        for piece, glances in map_ahead(_fetch, needed, _READS_AT_ONCE):
            if piece.slot.video_id != video_id:
                video_id, error, finder = piece.slot.video_id, None, piece.pictures.finder()
            if error := error or piece.error:
                piece = replace(piece, error=error, jpegs=())
            elif piece.pictures.are_cropped:
                views = list(map(finder.see, glances, piece.columns["time_s"]))
                piece = replace(piece, views=views, columns={**piece.columns, **view_columns(views)})
            if not piece.is_written:
                yield piece

    def decode(self, piece: Piece) -> Piece:
        from surglake.models.pixels import decode_array, frame_size

        if piece.error:
            return piece
        try:
            pixels = decode_array(piece.jpegs, self.size, boxes_of(piece.views))
            return replace(piece, jpegs=(), sizes=list(map(frame_size, piece.jpegs)), pixels=pixels)
        except Exception as error:
            return _failed(piece, error)

    def infer(self, piece: Piece) -> Piece:
        """All videos' pixels are alike by now, so an error here is never one video's."""
        if piece.error:
            return piece
        return replace(piece, pixels=None, columns={**piece.columns, **self.network(piece)})

    def write(self, piece: Piece) -> Written:
        if not piece.error:
            try:
                file = piece.slot.write([self.stored_form(piece.columns)])
                return Written(piece.rows, WriteResult(piece.slot, file))
            except ErasedError as error:
                piece = _failed(piece, error)
        return Written(piece.rows, WriteResult(piece.slot, error=piece.error))


Runner = Callable[[Stages, Sequence[Piece]], Iterable[Written]]
"""Takes pieces through the stages. Results may come in any order."""


def on_threads(stages: Stages, pieces: Sequence[Piece]) -> Iterator[Written]:
    """In this process. A stage works only a few pieces ahead of the next, so memory stays flat."""
    import torch

    from surglake.models.runtime import thread_for_each_core

    count = sum(not piece.is_written for piece in pieces)
    threads = max(1, min(torch.get_num_threads(), count))
    with thread_for_each_core(count) as cores:
        decoded = map_ahead(stages.decode, stages.read(pieces), threads)
        yield from map_ahead(stages.write, map_ahead(stages.infer, decoded, threads, cores), _WRITES_AT_ONCE)


def _fetch(piece: Piece) -> tuple[Piece, list[Glance]]:
    rows = piece.rows
    try:
        [table] = piece.pictures.frames.batches(
            ["frame_index", "time_s", "jpeg"], len(rows), rows.start, rows.stop
        )
        columns: dict[str, Any] = table.to_pydict()
        jpegs = columns.pop("jpeg")
        glances = list(map(glance, jpegs)) if piece.pictures.are_cropped else []
    except Exception as error:
        return _failed(piece, error), []
    return replace(piece, columns=columns, jpegs=jpegs), glances


def _failed(piece: Piece, error: Exception) -> Piece:
    if is_transient(error):
        raise error
    return replace(piece, error=describe(error), jpegs=())
