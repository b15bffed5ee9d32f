"""A small folder of videos and labels, for the tests of ingest."""

import pytest

from surglake.ingestion import ingest
from surglake.storage import Location
from surglake_schemas.settings.ingest import IngestSettings
from tests.numbered_videos import number_in, write_video

HEADER = "video,start,end,phase\n"


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "d"
    for seed, name in enumerate("abc"):
        write_video(folder / f"{name}.mp4", 30, seed=seed)
    (folder / "labels.csv").write_text(
        HEADER + "".join(f"{name},0,2,Open\n{name},2,6,Close\n" for name in "abc")
    )
    return folder


@pytest.fixture
def run(lake, tmp_path):
    def run(folder=tmp_path / "d", mapper=map, dry_run=False, **settings):
        return ingest(lake, Location.of(folder), "d", IngestSettings(**settings), mapper, dry_run)

    return run


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def shown(lake, video_id):
    return [number_in(jpeg) for jpeg in lake.frames("d")[video_id].read()["jpeg"].to_pylist()]


def splits(lake):
    return {video.video_id: video.split for video in lake.videos("d")}
