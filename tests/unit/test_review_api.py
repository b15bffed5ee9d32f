"""The review page's routes, without a browser."""

import asyncio
import io
from functools import partial

import numpy as np
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from PIL import Image, ImageColor

from surglake.reporting.palette import COLOURS
from surglake_schemas.records import Labels, Video
from surglake_schemas.tables import FRAMES
from surglake_serving.review import router
from surglake_serving.review.lookups import Lookups
from tests.scored_lake import PHASES, TRUTH, add_masks, add_model, add_videos, grey_jpeg, switching_at, write

NAME = "Zoë's case/1 #2&x=%20"
KEY = {"dataset": "d", "video": NAME}


@pytest.fixture
def client(lake):
    add_videos(lake, {NAME: "test"}, classes=["eye", "knife"])
    app = FastAPI()
    app.include_router(router(lake, partial(asyncio.to_thread, Lookups(lake).answer)))
    return TestClient(app, base_url="http://127.0.0.1/review/api")


def save(client, segments, base_version=1, author="Ann"):
    return client.put(
        "labels", params=KEY, json={"author": author, "base_version": base_version, "segments": segments}
    )


def test_each_frame_is_found_across_files_and_gaps(lake, client):
    parts = [range(11), [20, 21, 30], range(40, 60)]
    lake.samples.commit(
        FRAMES, [write(lake, FRAMES, "d", NAME, NAME, None, p, jpeg=[*map(grey_jpeg, p)]) for p in parts]
    )
    stored = [index for part in parts for index in part]
    assert client.get("surgery", params=KEY).json()["times_s"] == stored
    for index in range(61):
        response = client.get("frame", params=KEY | {"frame_index": index})
        assert response.content == (grey_jpeg(index) if index in stored else b"")
        assert response.headers["cache-control"] == "no-store"


def test_a_mask_is_coloured_by_class_and_clear_where_ignored(lake, client):
    add_masks(lake, NAME, {7: [[0, 1, 255]]})
    png = client.get("mask", params=KEY | {"source": "ground_truth", "frame_index": 7}).content
    [pixels] = np.asarray(Image.open(io.BytesIO(png)).convert("RGBA")).tolist()
    assert [tuple(pixel) for pixel in pixels[:2]] == [ImageColor.getcolor(c, "RGBA") for c in COLOURS[:2]]
    assert pixels[2][3] == 0


def test_a_correction_is_versioned_and_survives_a_rival_and_an_ingest(lake, client):
    assert save(client, [[0, 30, "OPEN", "file"], [30, 60, "Closing", "model"]]).json()["version"] == 2
    rival = save(client, [[0, 60, "Open", "person"]], author="Bob")
    assert rival.status_code == 409 and "by Ann" in rival.json()["detail"]
    lake.labels.ingest("d", {NAME: Labels(TRUTH[:1])})
    rows = lake.sql("select phase, origin, author from phase_labels order by start_s").to_pylist()
    assert [tuple(row.values()) for row in rows] == [("Open", "person", "Ann"), ("Closing", "model", "Ann")]
    assert lake.sql("select name from label_history order by start_s")["name"].to_pylist() == PHASES
    assert lake.dataset("d").phases == [*PHASES, "Closing"]


@pytest.mark.parametrize(
    "segments",
    [
        [],
        [[0, 61, "New", "person"]],
        [[-1, 5, "New", "person"]],
        [[5, 5, "New", "person"]],
        [[0, 9, "New", "person"], [8, 20, "Open", "person"]],
        [[0, 9, " ", "person"]],
        [[0, 9, "a\x00b", "person"]],
        [[0, "nan", "New", "person"]],
    ],
)
def test_a_bad_correction_changes_nothing(lake, client, segments):
    assert save(client, segments).status_code == 422
    assert (lake.labels.read("d")[NAME].phases, lake.dataset("d").phases) == (TRUTH, PHASES)


def test_a_first_label_puts_a_video_in_training_unless_its_patient_is_tested_on(lake, client):
    patients = {"tested": "P", "same patient": "P", "other": "Q"}
    lake.save_videos(
        [
            Video("d", v, split="test" if v == "tested" else None, patient=p, duration_s=9)
            for v, p in patients.items()
        ]
    )
    body = {"author": "Ann", "base_version": 0, "segments": [[0, 9, "Open", "person"]]}
    for video, split in (("same patient", "test"), ("other", "train")):
        assert client.put("labels", params=KEY | {"video": video}, json=body).json()["split"] == split


def test_compare_follows_a_correction_at_once(lake, client):
    query = {"dataset": "d", "model": add_model(lake, "m", {NAME: switching_at(26, 40)})}
    assert client.get("compare", params=query).json()["summary"]["accuracy"] == pytest.approx(0.9)
    save(client, [[0, 26, "Open", "person"]])
    assert client.get("compare", params=query).json()["summary"]["accuracy"] == 1


def test_what_is_missing_is_named(lake, client, tmp_path):
    lake.save_videos([Video("d", "broken", "failed", "it has no picture")])
    assert "no picture" in client.get("surgery", params=KEY | {"video": "broken"}).json()["detail"]
    assert client.get("surgery", params=KEY | {"video": "other"}).status_code == 404
    assert client.get("http://127.0.0.1/review/assets/page/routes.py").status_code == 404
    lake.models.get(add_model(lake, "m", {NAME: switching_at(1)})).export(lake.root / "exported")
    for model in ("other@1", str(lake.root / "exported")):
        assert client.get("overview", params={"dataset": "d", "model": model}).status_code == 404
