"""CPU time to get one RGB frame a second, on one thread, against torchcodec and decord.

pip install torchcodec decord; python -m benchmarks.decoding
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from torchcodec.decoders import VideoDecoder

from benchmarks.footage import write_footage
from surglake.storage import Location
from surglake.video import sample_frames

NATIVE_FPS = 25


def ours(path):
    return (sample.rgb for sample in sample_frames(Location.of(path), 1))


def torchcodec(path):
    decoder = VideoDecoder(path, dimension_order="NHWC", num_ffmpeg_threads=1)
    return (decoder[number].numpy() for number in range(0, len(decoder), NATIVE_FPS))


def decord(path):
    from decord import VideoReader

    reader = VideoReader(str(path), num_threads=1)
    return (reader[number].asnumpy() for number in range(0, len(reader), NATIVE_FPS))


def measure(decode, path):
    started = time.process_time()
    thumbnails = np.array([rgb[::16, ::16].copy() for rgb in decode(path)], np.int16)
    return time.process_time() - started, thumbnails


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for resolution, duration_s in (("480p", 192), ("1080p", 60)):
            path = write_footage(Path(folder, f"{resolution}.mp4"), resolution, duration_s)
            our_s, our_pixels = measure(ours, path)
            line, best_s = f"{resolution}, {duration_s} s: surglake {our_s:.2f} CPU s", np.inf
            for baseline in (torchcodec, decord):
                their_s, their_pixels = measure(baseline, path)
                # decord converts all colour as BT.601, which shifts HD footage by a few levels.
                assert np.abs(our_pixels - their_pixels).mean() < (1 if baseline is torchcodec else 6)
                line, best_s = f"{line}, {baseline.__name__} {their_s:.2f}", min(best_s, their_s)
            print(f"{line}: {best_s / our_s:.2f}x")
