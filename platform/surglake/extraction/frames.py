"""Filling a table from the frames, through an image network."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from surglake.bundle import Bundle
from surglake.extraction.faults import resuming
from surglake.extraction.fill import Filled, commit_results, missing_slots
from surglake.extraction.stages import Piece, Runner, Stages
from surglake.inference.pictures import Pictures
from surglake.lake import Lake
from surglake.scheduling import WriteResult
from surglake_schemas.tables import SampleTable

FRAMES_PER_PIECE = 256
_BYTES_PER_PIECE = 64 * 2**20
"""Of decoded pixels. A large input makes for shorter pieces."""


def fill_from_frames(
    lake: Lake,
    table: SampleTable,
    dataset: str,
    network: Bundle,
    stages: Stages,
    run: Runner,
    only: Collection[str] | None,
) -> Filled:
    """Make `network`'s rows for each video that lacks them. A bad video is recorded, and the others go on."""
    frames = {v: stored for v, stored in lake.frames(dataset).items() if only is None or v in only}
    report, slots = missing_slots(lake, table, dataset, network.id, frames)
    pieces = [
        Piece(slot, Pictures(frames[video_id], network.manifest.finds_picture), rows)
        for video_id, slot in slots.items()
        for rows in piece_rows(len(frames[video_id]), stages.size)
    ]
    expected = Counter(piece.slot.video_id for piece in pieces)
    written: dict[str, set[range]] = {video_id: set() for video_id in slots}

    def attempt() -> Iterator[WriteResult]:
        left = [
            replace(piece, is_written=piece.rows in written[video_id])
            for piece in pieces
            if len(written[video_id := piece.slot.video_id]) < expected[video_id]
        ]
        for rows, result in run(stages, left) if left else ():
            written[result.slot.video_id].add(rows)
            yield result

    commit_results(lake, table, dataset, report, resuming(attempt), expected)
    return report


def piece_rows(length: int, size: tuple[int, int]) -> list[range]:
    """Full pieces fill a GPU's batches. Among a few, an odd or short one would leave a core idle."""
    fitting = max(1, _BYTES_PER_PIECE // (3 * math.prod(size)))
    longest = min(FRAMES_PER_PIECE, 1 << (fitting.bit_length() - 1))
    if longest < length < 4 * longest:
        longest = math.ceil(length / (2 * math.ceil(length / longest / 2)))
    return [range(length)[start : start + longest] for start in range(0, length, longest)]
