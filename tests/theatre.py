"""A phantom surgery as a theatre records it: with a lead-in, an interruption and a tail."""

import av
import numpy as np

from surglake.extraction.features import extract_features
from surglake.extraction.predictions import extract_predictions
from surglake.ingestion import ingest
from surglake.storage import Location
from surglake.video import sample_frames
from surglake_schemas.settings.ingest import IngestSettings
from tests.served import copy_of

LEAD_S, BREAK_AT_S, BREAK_S, TAIL_S = 12, 25, 8, 10


def frames_of(video):
    return [sample.rgb for sample in sample_frames(Location.of(video), fps=1)]


def bars(shape):
    colours = [(r, g, b) for g in (190, 0) for r in (190, 0) for b in (190, 0)]
    return np.array(colours, np.uint8)[np.arange(shape[1]) * 8 // shape[1]][None].repeat(shape[0], axis=0)


def with_other_footage(frames):
    """The frames, and which of them are the surgery's."""
    shape = frames[0].shape
    black = np.zeros(shape, np.uint8)
    lead = [black] * (LEAD_S // 2) + [bars(shape)] * (LEAD_S // 2)
    parts = lead, frames[:BREAK_AT_S], [black] * BREAK_S, frames[BREAK_AT_S:], [black] * TAIL_S
    is_surgery = np.repeat([False, True, False, True, False], [len(part) for part in parts])
    return [frame for part in parts for frame in part], is_surgery


def write_frames(path, frames):
    """One a second, losslessly."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264rgb", rate=1, options={"crf": "0", "preset": "ultrafast"})
        stream.height, stream.width, stream.pix_fmt = *frames[0].shape[:2], "rgb24"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def write_recordings(phantom_folder, folder):
    frames = frames_of(phantom_folder / "videos/eye05.mp4")
    write_frames(folder / "plain.mkv", frames)
    write_frames(folder / "recorded.mkv", with_other_footage(frames)[0])
    write_frames(folder / "dead.mkv", [np.zeros_like(frames[0])] * 5)
    return folder


def make_theatre_lake(phantom_lake, recordings, folder):
    """With the recordings as dataset `theatre`, predicted by the model `phases`."""
    lake = copy_of(phantom_lake, folder)
    added = ingest(lake, Location.of(recordings), "theatre", IngestSettings()).added
    model = lake.models.get("phases")
    extract_features(lake, "theatre", model.parents["backbone"])
    extract_predictions(lake, "theatre", model, added)
    return lake
