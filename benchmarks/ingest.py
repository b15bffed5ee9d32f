"""`surglake ingest`, whole process, against ffmpeg writing the same frames at the same size and quality."""

import io
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

from benchmarks.footage import write_footage
from benchmarks.measuring import measure, report, run, surglake
from surglake.heap import keep_freed_memory
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.storage import Location
from surglake_schemas.settings.ingest import IngestSettings

SHORT_S = {"480p": 128, "1080p": 30}
SCALE = 10
RAY_JOB_S = 12_000
"""Over two minutes of work, as a job must be before it is sent to a Ray of its own."""


def ffmpeg(videos, out):
    def extract(video):
        (out / video.stem).mkdir(parents=True)
        filters = "fps=1:round=up,scale=-2:'min(540,ih)':out_color_matrix=bt601"
        run("ffmpeg", "-nostdin", "-i", video, "-vf", filters, "-q:v", 2, out / video.stem / "%06d.jpg")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(extract, videos))


def check_agreement(lake, out, repeats=1):
    """Returns a note on the sizes. `repeats` is how often our video holds the one that ffmpeg read."""
    frames, our_bytes, their_bytes = lake.frames("videos"), 0, 0
    assert frames.keys() == {folder.name for folder in out.iterdir()}
    for video_id, stored in frames.items():
        files = sorted((out / video_id).iterdir()) * repeats
        assert len(files) == len(stored)
        for index in range(0, len(files), 29):
            jpeg, file = next(stored.batches(["jpeg"], 1, index))["jpeg"][0].as_py(), files[index]
            ours, theirs = (np.asarray(Image.open(source), np.int16) for source in (io.BytesIO(jpeg), file))
            assert np.abs(ours - theirs).mean() < 3, file
            our_bytes, their_bytes = our_bytes + len(jpeg), their_bytes + file.stat().st_size
    return f"bytes {our_bytes / their_bytes:.2f} of ffmpeg's"


def compare(folder, resolution, count, duration_s):
    videos = [write_footage(folder / f"videos/{n}.mp4", resolution, duration_s) for n in range(count)]
    baseline, lake = measure(ffmpeg, videos, folder / "jpegs"), Lake(folder / "lake")
    ours = surglake(lake, "ingest", folder / "videos")
    report(
        f"ingest {resolution}, {count} x {duration_s} s",
        baseline,
        ours,
        check_agreement(lake, folder / "jpegs"),
    )
    return baseline


def through_ray(folder, part_baseline, part_jpegs):
    """The footage repeats, so ffmpeg's time is that for a part of it, multiplied."""
    repeats = RAY_JOB_S // (SHORT_S["1080p"] * SCALE)
    videos = write_footage(folder / "videos/0.mp4", "1080p", RAY_JOB_S).parent
    lake, bare_lake = Lake(folder / "lake"), Lake(folder / "bare")
    with patch.dict(os.environ, RAY_ADDRESS="local"):
        ours = surglake(lake, "ingest", videos)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        bare = measure(ingest, bare_lake, Location.of(videos), None, IngestSettings(), pool.map)
    assert bare.result.frames_written == RAY_JOB_S
    note = (
        f"{check_agreement(lake, part_jpegs, repeats)}; the bare loop takes {bare.seconds:.2f} s, "
        f"so Ray and start-up add {ours.seconds / bare.seconds - 1:.0%}"
    )
    report(f"ingest 1080p, 1 x {RAY_JOB_S} s, on Ray Data", part_baseline.scaled(repeats), ours, note)


def main():
    with tempfile.TemporaryDirectory() as name:
        for resolution, short_s in SHORT_S.items():
            folder = Path(name, resolution)
            compare(folder / "short", resolution, 1, short_s)
            compare(folder / "many", resolution, SCALE, short_s)
            long_baseline = compare(folder / "long", resolution, 1, SCALE * short_s)
        through_ray(folder / "ray", long_baseline, folder / "long/jpegs")


if __name__ == "__main__":
    keep_freed_memory()
    main()
