"""The frames between samples, as the page gets them from a video's source."""

import base64
import io
import shutil

import pytest
from PIL import Image

from surglake.ingestion import ingest
from surglake.storage import Location
from surglake_schemas.records import Interval, Labels
from surglake_schemas.settings.ingest import IngestSettings
from tests.numbered_videos import number_in, write_video
from tests.page_client import page_client

KEY = {"dataset": "d", "video": "a"}


def load(lake, folder):
    assert ingest(lake, Location.of(folder), "d", IngestSettings()).ok


def played(client, first, reveal=True):
    response = client.get("playback", params={**KEY, "first": first, "reveal": reveal})
    assert response.status_code == 200, response.text
    return [text and base64.b64decode(text) for text in response.json()]


@pytest.mark.parametrize(
    ("name", "fps", "step"), [("a.mp4", 25, 1), ("a.mkv", 30000 / 1001, 1), ("a.ts", 25, 1), ("a.mp4", 50, 2)]
)
def test_every_frame_comes_once_whether_played_through_or_jumped_to(lake, tmp_path, name, fps, step):
    write_video(tmp_path / "d" / name, 120, fps, tags={"title": "Jane Roe"})
    load(lake, tmp_path / "d")
    client, jpegs = page_client(lake), []
    assert client.get("surgery", params=KEY).json()["playback_fps"] == pytest.approx(fps / step, abs=0.02)
    while second := played(client, len(jpegs)):
        jpegs += second
    assert [number_in(jpeg) for jpeg in jpegs] == list(range(0, 120, step))
    assert not any(b"Jane Roe" in jpeg for jpeg in jpegs)
    for first in (41, 7):
        assert number_in(played(client, first)[0]) == first * step


def test_a_surgery_in_two_files_plays_as_one(lake, tmp_path):
    write_video(tmp_path / "d/a_part1.mp4", 33, 10)
    write_video(tmp_path / "d/a_part2.mp4", 30, 10, first=33)
    load(lake, tmp_path / "d")
    client = page_client(lake)
    for first in (30, 50):
        assert [number_in(jpeg) for jpeg in played(client, first)] == list(range(first, first + 10))


def test_what_the_page_hides_is_hidden_between_samples_too(lake, test_data, tmp_path):
    clip = min((test_data / "clips").glob("*.mp4"), key=lambda path: path.stat().st_size)
    (tmp_path / "d").mkdir()
    shutil.copy(clip, tmp_path / "d/a.mp4")
    load(lake, tmp_path / "d")
    lake.labels.ingest("d", {"a": Labels(out_of_body=(Interval(0.4, 0.8),))})
    client = page_client(lake)
    fps = client.get("surgery", params=KEY).json()["playback_fps"]
    hidden = [jpeg is None for jpeg in played(client, 0, reveal=False)]
    assert hidden == [0.4 <= frame / fps + 1e-9 < 0.8 for frame in range(len(hidden))]
    assert all(Image.open(io.BytesIO(jpeg)).getbbox() for jpeg in played(client, 0))


def test_a_source_is_found_by_its_bytes_and_its_name_is_never_said(lake, tmp_path):
    file = write_video(tmp_path / "d/Jane Roe.mp4", 30, 10)
    (tmp_path / "d/videos.csv").write_text("video,id\nJane Roe,a\n")
    load(lake, tmp_path / "d")
    assert page_client(lake).get("surgery", params=KEY).json()["playback_fps"] is None
    client = page_client(lake, recordings=str(tmp_path / "d"))
    assert number_in(played(client, 15)[0]) == 15

    write_video(file, 30, 10, seed=1)
    refused = client.get("playback", params={**KEY, "first": 0})
    assert refused.status_code == 404 and "Roe" not in refused.text and str(tmp_path) not in refused.text
