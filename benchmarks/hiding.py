"""What hiding takes from real surgery, and what it leaves of ordinary video and of writing. No model is used.

python -m benchmarks.hiding FOLDER, where FOLDER is the test data.
"""

import argparse
import io
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.theatre_framings import FRAMINGS, framed
from surglake.storage import Location
from surglake.video import encode_frame, sample_frames
from surglake.video.hiding import Hiding
from surglake_schemas.settings.base import Sampling
from tests.burnt_in import ink_px, with_details

PLACES = {
    "pillar-boxed": (4, 4),
    "circle": (150, 4),
    "cut circle": (600, 410),
    "side panel": (640, 420),
    "inset": (340, 10),
}
"""Where the details are written: outside the picture, and for the circles partly inside its box."""
LIT = 30


def sampled(files, fps, most=10**6):
    return [
        sample.rgb for file in sorted(files) for sample in sample_frames(Location.of(file), fps, range(most))
    ]


def stills(files):
    return [np.asarray(Image.open(file).convert("RGB")) for file in sorted(files)]


def stored(frame):
    return encode_frame(np.asarray(frame), Sampling())


def report(name, frames):
    frames = [frame for frame in frames if frame.max() > LIT]
    start = time.process_time()
    shown = [Hiding().rgb(frame, 0) for frame in frames]
    each_ms = 1000 * (time.process_time() - start) / len(frames)
    lit = [[(pixels.mean(axis=2) > LIT).sum() for pixels in pair] for pair in zip(frames, shown, strict=True)]
    lost = [1 - after / before for before, after in lit if after]
    print(
        f"{name}: {len(frames)} frames, {sum(not frame.any() for frame in shown)} hidden whole; "
        f"of the others' lit pixels {np.mean(lost):.1%} hidden, at most {max(lost):.0%}; "
        f"{each_ms:.1f} ms of CPU a frame"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    data = parser.parse_args().folder
    surgery = sampled(data.glob("cholec80-mini/videos/*"), 1)
    report("cholec80-mini", surgery)
    report("Endoscapes", stills(data.glob("endoscapes/*/images/*")))
    report("Cataract", stills(data.glob("cataract-1k-instruments/*/images/*")))
    report(
        "Ordinary videos", sampled((f for f in data.glob("containers/*") if "no-video" not in f.name), 1, 2)
    )
    for name, place in PLACES.items():
        frames = [framed(stored(rgb), FRAMINGS[name][0], n) for n, rgb in enumerate(surgery[::80])]
        written = [stored(with_details(Image.open(io.BytesIO(jpeg)), place, 16)) for jpeg in frames]
        left = sum(bool(ink_px(Hiding(by_colour=False).jpeg(jpeg, 0))) for jpeg in written)
        print(f"Writing beside {name} (synthetic): some is left in {left} of {len(written)} frames")


if __name__ == "__main__":
    main()
