"""A phantom surgery as a theatre records it: with a lead-in, an interruption and a tail."""

import av
import numpy as np
from PIL import Image

from surglake.storage import Location
from surglake.video import sample_frames

LEAD_S, BREAK_AT_S, BREAK_S, TAIL_S = 12, 25, 8, 10


def frames_of(video):
    return [sample.rgb for sample in sample_frames(Location.of(video), fps=1)]


def bars(shape):
    colours = [(r, g, b) for g in (190, 0) for r in (190, 0) for b in (190, 0)]
    return np.array(colours, np.uint8)[np.arange(shape[1]) * 8 // shape[1]][None].repeat(shape[0], axis=0)


def other_scene(shape, seed):
    """It has shading and moves, as a camera's picture does, and is nothing like an eye."""
    cells = np.random.default_rng(seed).integers((0, 60, 0), (60, 256, 256), (9, 12, 3), np.uint8)
    return np.asarray(Image.fromarray(cells).resize(shape[1::-1], Image.Resampling.BICUBIC))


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
