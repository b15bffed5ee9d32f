import subprocess
import sys

import av
import numpy as np
import pytest

from surglake.lake import Lake

FPS = 25
INDEX_KB = 18 * 1024
# A child inherits its parent's `ru_maxrss`, so the peak comes from /proc.
SCRIPT = """
import atexit, sys
import surglake_jobs.mapping
from surglake_cli.app import main
surglake_jobs.mapping.THREADS = 2  # Each thread holds the file's index.
surglake_jobs.mapping.SHORT_JOB_S = float("inf")
peak = lambda: open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
atexit.register(lambda: print("ray" in sys.modules, peak()))
main()
"""


def write_long_video(path, seconds):
    """One second of still noise, over and over. Its JPEGs are about 20 kB."""
    noise = np.random.default_rng(0).integers(256, size=(128, 192, 3), dtype=np.uint8)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=FPS, options={"bf": "0", "crf": "30"})
        stream.height, stream.width = noise.shape[:2]
        frames = [*(av.VideoFrame.from_ndarray(noise, format="rgb24") for _ in range(FPS)), None]
        second = [bytes(packet) for frame in frames for packet in stream.encode(frame)]
        for number in range(seconds * FPS):
            packet = av.Packet(second[number % FPS])
            packet.stream, packet.time_base = stream, stream.codec_context.time_base
            packet.pts = packet.dts = number
            packet.duration, packet.is_keyframe = 1, number % FPS == 0
            container.mux(packet)


@pytest.mark.acceptance
@pytest.mark.skipif(sys.platform != "linux", reason="Reads the peak from /proc")
def test_a_longer_video_adds_only_its_index_to_memory(tmp_path):
    peaks_kb = []
    for seconds in (20 * 60, 4 * 3600):
        video, lake = tmp_path / f"{seconds}.mp4", tmp_path / f"lake{seconds}"
        write_long_video(video, seconds)
        command = [sys.executable, "-c", SCRIPT, "ingest", video, "--dataset", "d", "--lake", lake]
        *_, used_ray, peak_kb = subprocess.check_output(command, text=True).split()
        assert used_ray == "False"
        peaks_kb.append(int(peak_kb))
        assert [len(frames) for frames in Lake(lake).frames("d").values()] == [seconds]
    print(f"Peak memory: {peaks_kb[0] / 1024:.0f} MB and {peaks_kb[1] / 1024:.0f} MB")
    # One index for each thread, and one more while it is built. The JPEGs alone would take 280 MB.
    assert peaks_kb[1] - peaks_kb[0] < 3 * INDEX_KB
