"""`surglake ingest`, whole process, against ffmpeg writing the same frames at the same size and quality.

python -m benchmarks.ingest [--scale 10] [--ray] [--only 480p]

Jobs this short stay in one process; with --ray they are sent through Ray Data as longer ones are.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from benchmarks.footage import write_footage
from surglake.lake import Lake

DURATIONS_S = {"480p": 128, "1080p": 30}
THROUGH_RAY = "import surglake_jobs.ingest as job; job._SHORT_JOB_S = 0.2; "


def run(command):
    """The process's peak memory in MB. It is polled, since a child inherits its parent's recorded peak."""
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0, command
    return peak / 2**20


def ffmpeg(videos, out):
    def extract(video):
        (out / video.stem).mkdir(parents=True)
        scaling = "scale=-2:'min(540,ih)':out_color_matrix=bt601"
        run(
            [
                "ffmpeg",
                "-i",
                video,
                "-vf",
                f"fps=1:round=up,{scaling}",
                "-q:v",
                "2",
                out / video.stem / "%06d.jpg",
            ]
        )

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(extract, videos))


def check_agreement(lake, out):
    """Returns our bytes over ffmpeg's."""
    our_bytes = their_bytes = 0
    for video_id, stored in lake.frames("videos").items():
        files = sorted((out / video_id).iterdir())
        jpegs = stored.read(["jpeg"])["jpeg"].to_pylist()
        assert len(files) == len(jpegs)
        for file, jpeg in list(zip(files, jpegs, strict=True))[::29]:
            ours, theirs = (np.asarray(Image.open(source), np.int16) for source in (io.BytesIO(jpeg), file))
            assert np.abs(ours - theirs).mean() < 3, file
            our_bytes, their_bytes = our_bytes + len(jpeg), their_bytes + file.stat().st_size
    return our_bytes / their_bytes


def compare(resolution, count, duration_s, through_ray):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        videos = [write_footage(folder / f"videos/{n}.mp4", resolution, duration_s) for n in range(count)]
        started = time.perf_counter()
        ffmpeg(videos, folder / "jpegs")
        their_s = time.perf_counter() - started
        for prelude in ("", THROUGH_RAY)[: 1 + through_ray]:
            lake = Lake(folder / f"lake{len(prelude)}")
            program = f"{prelude}from surglake_cli.app import main; main()"
            started = time.perf_counter()
            peak_mb = run(
                [sys.executable, "-c", program, "ingest", folder / "videos", "--lake", lake.root.uri]
            )
            our_s = time.perf_counter() - started
            print(
                f"{resolution}, {count} x {duration_s} s{' through Ray' * bool(prelude)}: "
                f"ffmpeg {their_s:.1f} s, surglake {our_s:.1f} s: {their_s / our_s:.2f}x; "
                f"peak {peak_mb:.0f} MB; bytes {check_agreement(lake, folder / 'jpegs'):.2f} of ffmpeg's",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--scale", type=int, default=10)
    parser.add_argument("--ray", action="store_true")
    parser.add_argument("--only", choices=DURATIONS_S)
    arguments = parser.parse_args()
    for resolution in [arguments.only] if arguments.only else DURATIONS_S:
        duration_s = DURATIONS_S[resolution]
        compare(resolution, 1, duration_s, through_ray=False)
        if arguments.scale > 1:
            compare(resolution, 1, duration_s * arguments.scale, arguments.ray)
            compare(resolution, arguments.scale, duration_s, through_ray=False)
