"""Everyday commands on lakes of many short synthetic videos, from start to exit. `--s3` uses SeaweedFS."""

import json
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measuring import surglake
from surglake.lake import Lake
from tests.numbered_videos import write_cases
from tests.seaweed import Seaweed, upload

SIZES = (200, 2000)


def time_commands(lake, source, count, out):
    def timed(row, *words):
        measured = surglake(lake, *words, "--json")
        print(f"{count} videos, {row}: {measured.seconds:.2f} s; peak {measured.peak_mb:.0f} MB", flush=True)
        return json.loads(measured.result)

    assert len(timed("first ingest", "ingest", source)["added"]) == count
    assert timed("status", "status")["datasets"][0]["videos"] == count
    query = "SELECT count(jpeg) AS n FROM frames WHERE video_id = 'v123'"
    assert timed("one-video query", "sql", query) == [{"n": 4}]
    assert len(timed("ingest, nothing to do", "ingest", source)["unchanged"]) == count
    timed("cohort", "cohort")
    timed("report", "report", "v123", "--out", out / "report.html")
    timed("labels export", "labels", "export", out / "elan", "--format", "elan")
    for annotator in "AB":
        timed("labels import", "labels", "import", out / "elan", "--annotator", annotator)
    timed("labels agreement", "labels", "agreement")
    timed("check", "check")
    assert timed("erase one video", "erase", "v123", "--yes")["videos"] == [
        {"dataset": "cases", "video_id": "v123"}
    ]


def main():
    for count in SIZES:
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
            source, lake = write_cases(Path(scratch, "cases"), count, duration_s=4, fps=5), f"{scratch}/lake"
            if "--s3" in sys.argv:
                server = stack.enter_context(Seaweed(f"{scratch}/store"))
                os.environ.update(server.environment)
                source, lake = upload(source, f"{server.new_folder()}/cases").uri, server.new_folder()
            time_commands(Lake(lake), source, count, Path(scratch))


if __name__ == "__main__":
    main()
