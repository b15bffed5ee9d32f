"""Small videos in which every frame shows its own number, as a row of black and white bars."""

import io
import struct
from fractions import Fraction

import av
import numpy as np
from PIL import Image

BITS, BAR_PX, HEIGHT = 16, 8, 64


def draw(number, seed=0):
    """The lower half moves, so that frames really depend on each other."""
    rgb = np.empty((HEIGHT, BITS * BAR_PX, 3), np.uint8)
    rgb[: HEIGHT // 2] = np.repeat(255 * (number >> np.arange(BITS) & 1), BAR_PX)[:, None]
    ramp = (np.arange(BITS * BAR_PX)[:, None] + number + 7 * seed) * np.array([3, 5, 7]) % 256
    rgb[HEIGHT // 2 :] = ramp
    return rgb


def number_in(picture):
    rgb = np.asarray(Image.open(io.BytesIO(picture))) if isinstance(picture, bytes) else picture
    bars = rgb[HEIGHT // 4, BAR_PX // 2 :: BAR_PX, 1] > 127
    return int((bars << np.arange(BITS)).sum())


def write_video(
    path, frames, fps=5, *, codec="libx264", options=None, ticks=None, first=0, seed=0, tags=None
):
    """`ticks` gives each frame's time in units of 1 / fps, for a late start or a variable rate."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rate = Fraction(fps).limit_denominator(1001)
    with av.open(str(path), "w") as container:
        container.metadata.update(tags or {})
        defaults = {"preset": "veryfast", "g": "12"} if codec == "libx264" else {}
        stream = container.add_stream(
            codec, rate=rate, options={"threads": "1", **defaults, **(options or {})}
        )
        stream.width, stream.height = BITS * BAR_PX, HEIGHT
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for position in range(frames):
            frame = av.VideoFrame.from_ndarray(draw(first + position, seed), format="rgb24")
            frame = frame.reformat(format=stream.pix_fmt, threads=1)
            frame.pts, frame.time_base = position if ticks is None else ticks[position], 1 / rate
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_scenes(path, seed, duration_s, fps=2, width=64, codec="libx264", scene_s=1):
    """Smooth random pictures. The same seed gives the same footage at any rate, size or codec."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=fps, options={"threads": "1"})
        stream.width, stream.height, stream.pix_fmt = width, width * 3 // 4, "yuv420p"
        for position in range(round(duration_s * fps)):
            colours = np.random.default_rng([seed, position // (fps * scene_s)]).integers(0, 256, (3, 4, 3))
            picture = Image.fromarray(colours.astype(np.uint8)).resize((stream.width, stream.height))
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return path


def write_cases(folder, count, duration_s, fps):
    """Labelled videos `v0`, `v1`, ..., which differ only in a last, empty box, and so are quick to write."""
    content = write_video(folder / "v0.mp4", duration_s * fps, fps).read_bytes()
    labels = ["video,start,end,phase"]
    for number in range(count):
        (folder / f"v{number}.mp4").write_bytes(content + struct.pack(">I4sI", 12, b"free", number))
        change_s = duration_s * 2 // 5 + number % (duration_s // 2)
        labels += [f"v{number},0,{change_s},Open", f"v{number},{change_s},{duration_s},Close"]
    (folder / "labels.csv").write_text("\n".join(labels))
    return folder


def decode_all(path):
    """Every frame, the plain way."""
    with av.open(str(path), metadata_errors="ignore") as container:
        yield from container.decode(video=0)
