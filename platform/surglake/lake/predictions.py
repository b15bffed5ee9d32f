"""Timelines as rows of the `predictions` table."""

import numpy as np
import pyarrow as pa

from surglake.lake.samples import Columns, Stored
from surglake.timeline import Output, Timeline
from surglake_schemas.tables import PREDICTIONS


def prediction_columns(timeline: Timeline, frame_indices: np.ndarray) -> Columns:
    """Where the timeline has no value, the table has a null."""
    has_answer = Output(timeline.confidence).known
    return {
        "frame_index": frame_indices,
        "time_s": timeline.times_s,
        "phase": timeline.names,
        "confidence": pa.array(timeline.confidence, pa.float32(), mask=~has_answer),
        "probabilities": pa.ListArray.from_arrays(
            _offsets(has_answer, len(timeline.phases)),
            pa.array(timeline.probabilities[has_answer].ravel(), pa.float32()),
            mask=pa.array(~has_answer),
        ),
        **{name: _column(name, output) for name, output in timeline.outputs.items()},
    }


def _column(name: str, output: Output) -> pa.Array:
    if not output.is_scores:
        return pa.array(output.tolist(), PREDICTIONS.schema.field(name).type)
    known, width = output.known, len(output.names)
    return pa.MapArray.from_arrays(
        _offsets(known, width),
        pa.array(output.names, pa.string()).take(np.tile(np.arange(width), known.sum())),
        pa.array(output.values[known].ravel(), pa.float32()),
        mask=pa.array(~known),
    )


def _offsets(known: np.ndarray, width: int) -> pa.Array:
    return pa.array(np.append(0, known.cumsum()) * width, pa.int32())


def read_scores(stored: Stored, name: str) -> Output | None:
    """An output that has a score for each of several names. None if no sample has it."""
    column = stored.read([name])[name].combine_chunks()
    if not len(present := column.drop_null()):
        return None
    names = tuple(present.keys[: len(present[0])].to_pylist())
    values = np.full((len(column), len(names)), np.nan, np.float32)
    values[column.is_valid().to_numpy(zero_copy_only=False)] = present.items.to_numpy().reshape(
        -1, len(names)
    )
    return Output(values, names)


def lacks_tools(stored: Stored) -> bool:
    """Earlier releases stored none."""
    return not len(stored.read(["tools"]).drop_null())
