"""Long videos for benchmarks, joined without re-encoding from the real clips in SURGLAKE_TEST_DATA."""

import os
import subprocess
from itertools import cycle, islice
from pathlib import Path

_CLIPS = {"480p": ("chole-*.mp4", 32), "1080p": ("*1080p.mp4", 10)}


def write_footage(path: Path, resolution: str, duration_s: int) -> Path:
    """The file's name goes into a tag, so that no two files are copies of each other."""
    pattern, clip_s = _CLIPS[resolution]
    clips = sorted(Path(os.environ["SURGLAKE_TEST_DATA"], "clips").resolve().glob(pattern))
    playlist = "".join(
        f"file 'file:{clip}'\nduration {clip_s}\n" for clip in islice(cycle(clips), duration_s // clip_s)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    reading = ["-f", "concat", "-safe", "0", "-protocol_whitelist", "file,pipe,fd", "-i", "-"]
    writing = ["-an", "-c", "copy", "-metadata", f"title={path.name}", path]
    subprocess.run(["ffmpeg", "-v", "error", *reading, *writing], input=playlist.encode(), check=True)
    return path
