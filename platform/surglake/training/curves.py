"""Training curves as TensorBoard event files."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from surglake.storage import Location


def split_and_metric(name: str) -> tuple[str, str]:
    """Of a score in a run's history."""
    return "train" if name.startswith("train_") else "val", name.removeprefix("train_")


def write_curves(folder: Location, history: Sequence[Mapping[str, float]], written: int) -> None:
    """The epochs after the first `written`. They get a file of their own, since S3 cannot append."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.proto.summary_pb2 import Summary
    from tensorboardX.record_writer import RecordWriter

    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / f"events.out.tfevents.{written + 1:06d}"
        writer = RecordWriter(str(file))
        for epoch, scores in enumerate(history[written:], written + 1):
            values = [
                Summary.Value(tag="/".join(split_and_metric(name)), simple_value=value)
                for name, value in scores.items()
            ]
            event = Event(wall_time=time.time(), step=epoch, summary=Summary(value=values))
            writer.write(event.SerializeToString())
        writer.close()
        (folder / file.name).write_bytes(file.read_bytes())
