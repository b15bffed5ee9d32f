"""CPU time to get one RGB frame a second, on one thread, against the faster of torchcodec and decord."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.footage import write_footage
from benchmarks.measuring import measure, report
from surglake.heap import keep_freed_memory

NATIVE_FPS = 25
DURATIONS_S = {"480p": (64, 640), "1080p": (20, 200)}


def surglake():
    from surglake.storage import Location
    from surglake.video import sample_frames

    keep_freed_memory()
    return lambda path: (sample.rgb for sample in sample_frames(Location.of(path), 1))


def torchcodec():
    from torchcodec.decoders import VideoDecoder

    def decode(path):
        decoder = VideoDecoder(path, dimension_order="NHWC", num_ffmpeg_threads=1)
        return (decoder[number].numpy() for number in range(0, len(decoder), NATIVE_FPS))

    return decode


def decord():
    from decord import VideoReader

    def decode(path):
        reader = VideoReader(str(path), num_threads=1)
        return (reader[number].asnumpy() for number in range(0, len(reader), NATIVE_FPS))

    return decode


def timed(library, path):
    """Imports and a first frame are left out of the time."""
    decode = library()
    next(decode(path))

    def thumbnails():
        started = time.process_time()
        pixels = [rgb[::16, ::16].copy() for rgb in decode(path)]
        return time.process_time() - started, pixels

    measured = measure(thumbnails)
    cpu_s, pixels = measured.result
    return measured._replace(seconds=cpu_s, result=np.array(pixels, np.int16))


def compare(row, path):
    # Each in a new process, since they bring different builds of FFmpeg, and so that the peak is its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        ours, first, second = pool.map(timed, (surglake, torchcodec, decord), [path] * 3)
    assert np.abs(ours.result - first.result).mean() < 1
    # decord converts all colour as BT.601, which shifts HD footage by a few levels.
    assert np.abs(ours.result - second.result).mean() < 6
    note = f"CPU seconds; torchcodec {first.seconds:.2f}, decord {second.seconds:.2f}"
    report(row, min(first, second, key=lambda measured: measured.seconds), ours, note)


def main():
    with tempfile.TemporaryDirectory() as folder:
        for resolution, durations_s in DURATIONS_S.items():
            for duration_s in durations_s:
                path = write_footage(Path(folder, f"{resolution}-{duration_s}.mp4"), resolution, duration_s)
                compare(f"decoding {resolution}, {duration_s} s", path)


if __name__ == "__main__":
    main()
