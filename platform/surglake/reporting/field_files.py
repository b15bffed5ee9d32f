"""Predictions in the files that the field's own scoring scripts read."""

from collections.abc import Iterable

import numpy as np

from surglake.readers.names import file_stem
from surglake.reporting.spreadsheet import csv_text
from surglake.scoring.result import Result
from surglake.storage import Location
from surglake.timeline import UNLABELLED
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Video


def write_field_files(result: Result, videos: Iterable[Video], folder: Location) -> list[Location]:
    """A folder for each model, with a row for each native frame: a sample holds until the next.

    Under protocol `cataracts2020` a file is that challenge's `Frame,Steps`, counting from 1. Otherwise it is
    Cholec80's `Frame<TAB>Phase`. No answer is -1 in the first, and an empty phase in the second.
    """
    if not result.truths:
        raise UsageError("The option `export` writes phase predictions, and a segmenter makes none")
    folders, by_id = [], {video.video_id: video for video in videos}
    for run in result.runs:
        folders.append(folder / (f"{run.name}-offline" if run.offline else run.name))
        for video_id, said in run.answers.items():
            video = by_id[video_id]
            native_fps = video.native_fps or said.fps
            duration_s = video.duration_s or said.times_s[-1] + 1 / said.fps
            frames = np.arange(round(duration_s * native_fps))
            # Sample k shows the frame that is on screen at its time, so it speaks from that frame on.
            sampled = np.floor(said.times_s * native_fps + 1e-6)
            ids = said.phase_ids[np.maximum(np.searchsorted(sampled, frames, "right") - 1, 0)].tolist()
            stem = file_stem(video_id)
            if result.protocol == "cataracts2020":
                name, text = f"{stem}.csv", csv_text([("Frame", "Steps"), *enumerate(ids, 1)])
            else:
                rows = enumerate("" if index == UNLABELLED else said.phases[index] for index in ids)
                name, text = f"{stem}-phase.txt", csv_text([("Frame", "Phase"), *rows], "\t")
            (folders[-1] / name).write_bytes(text.encode())
    # The field's files have no place for them.
    notes, warnings = folder / "warnings.txt", result.figures["warnings"]
    if warnings:
        notes.write_bytes("".join(f"{warning}\n" for warning in warnings).encode())
    else:
        notes.delete()
    return folders
