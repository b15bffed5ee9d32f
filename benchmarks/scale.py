"""Everyday commands on a lake of 2,000 short videos, from start to exit. `--s3` keeps it all on SeaweedFS."""

import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.numbered_videos import write_video
from tests.seaweed import Seaweed, upload

VIDEOS = 2000


def write_source(folder: Path) -> Path:
    content = write_video(folder / "case0.mp4", 20).read_bytes()
    labels = ["video,start,end,phase"]
    for number in range(VIDEOS):
        (folder / f"case{number}.mp4").write_bytes(content + struct.pack(">I4sI", 12, b"free", number))
        labels += [f"case{number},0,2,Open", f"case{number},2,4,Close"]
    (folder / "labels.csv").write_text("\n".join(labels))
    return folder


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        source, lake = str(write_source(Path(scratch) / "cases")), f"{scratch}/lake"
        if "--s3" in sys.argv:
            server = stack.enter_context(Seaweed(f"{scratch}/store"))
            os.environ.update(server.environment)
            source, lake = upload(source, f"{server.new_folder()}/cases").uri, server.new_folder()

        def timed(label: str, *words: str) -> dict:
            started = time.perf_counter()
            printed = subprocess.check_output(
                [sys.executable, "-m", "surglake_cli", *words, "--lake", lake, "--json"],
                stderr=subprocess.PIPE,
            )
            print(f"{label:<22} {time.perf_counter() - started:6.2f} s", flush=True)
            return json.loads(printed)

        assert len(timed("first ingest", "ingest", source)["added"]) == VIDEOS
        assert timed("status", "status")["datasets"][0]["videos"] == VIDEOS
        query = "SELECT count(jpeg) AS n FROM frames WHERE video_id = 'case1234'"
        assert timed("one-video query", "sql", query) == [{"n": 4}]
        assert len(timed("ingest, nothing to do", "ingest", source)["unchanged"]) == VIDEOS
        assert timed("erase one video", "erase", "case1234", "--yes")["files_deleted"] == 1


if __name__ == "__main__":
    main()
