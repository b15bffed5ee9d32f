"""What is painted black before anyone sees a frame."""

import asyncio
import io
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from PIL import Image

from surglake.ingestion import ingest
from surglake.lake.hiding import hiding_for
from surglake.reporting.timelines import write_timeline
from surglake.storage import Location
from surglake.timeline import Output, Timeline
from surglake.upkeep.redaction import plan_redaction, redact
from surglake.video import encode_frame, sample_frames
from surglake.video.hiding import Hiding, is_black
from surglake_schemas.footage import FOOTAGE, OUT_OF_BODY, SURGERY
from surglake_schemas.records import Interval, Labels
from surglake_schemas.settings.base import Sampling
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import PREDICTIONS
from surglake_serving.review import router
from surglake_serving.review.lookups import Lookups
from tests.burnt_in import in_circle, ink_px, with_details
from tests.theatre import LEAD_S, frames_of, make_theatre_lake, write_frames, write_recordings


@pytest.fixture(scope="module")
def eyes(phantom_folder):
    return [Image.fromarray(frame) for frame in frames_of(phantom_folder / "videos/eye01.mp4")[:10]]


def stored(image):
    return encode_frame(np.asarray(image), Sampling())


def named(eye):
    return with_details(in_circle(eye), size_px=11)


def under_a_strip(picture):
    frame = Image.new("RGB", (854, 480))
    frame.paste(picture.resize((854, 456)), (0, 24))
    return with_details(frame, size_px=16, text="DOE, Jane    MRN 4471902    1961-03-04    Theatre 4")


@pytest.mark.parametrize(
    "frame_of",
    [named, under_a_strip, lambda eye: with_details(in_circle(eye, (854, 480), (40, 60, 110)), size_px=18)],
)
def test_writing_beside_the_picture_goes_and_the_picture_stays(eyes, frame_of):
    frame = frame_of(eyes[0])
    assert ink_px(stored(frame)) > 50
    assert ink_px(Hiding().jpeg(stored(frame), 0)) == 0
    pixels = np.asarray(frame)
    is_tissue = pixels[..., 0].astype(int) > pixels[..., 2] + 20
    assert (Hiding().rgb(pixels, 0) == pixels).all(axis=2)[is_tissue].mean() > 0.97


def test_real_surgery_is_kept_and_writing_in_its_corners_is_not(test_data):
    for clip in sorted((test_data / "clips").glob("chole-*")):
        [sample] = sample_frames(Location.of(clip), 0.1, range(1, 2))
        shown = Hiding().rgb(np.asarray(with_details(Image.fromarray(sample.rgb), size_px=12)), 0)
        assert ink_px(shown) == 0
        assert (shown == sample.rgb).all(axis=2)[sample.rgb.max(axis=2) > 40].mean() > 0.97


def test_a_frame_with_nothing_to_hide_is_not_compressed_again(eyes):
    jpeg = stored(eyes[0])
    assert Hiding().jpeg(jpeg, 0) is jpeg


def test_a_title_card_is_hidden_and_so_is_a_scene_without_red_whatever_a_model_says(eyes):
    card = stored(with_details(Image.new("RGB", (480, 270), (0, 0, 90)), (100, 80), 30))
    drapes = stored(Image.fromarray(np.asarray(eyes[0])[..., ::-1]))
    assert is_black(Hiding.of_sample("surgery").jpeg(card, 0))
    assert is_black(Hiding.of_sample(None).jpeg(drapes, 0))
    assert is_black(Hiding.of_sample("surgery").jpeg(drapes, 0))
    assert not is_black(Hiding(by_colour=False).jpeg(drapes, 0))
    assert is_black(Hiding.of_sample("out_of_body").jpeg(stored(eyes[0]), 0))


def test_the_page_hides_until_it_is_asked(lake, eyes, tmp_path):
    write_frames(tmp_path / "cases/a.mkv", [np.asarray(named(eye)) for eye in eyes])
    ingest(lake, Location.of(tmp_path / "cases"), "d", IngestSettings())
    lake.labels.ingest("d", {"a": Labels(out_of_body=(Interval(5, 7),))})
    app = FastAPI()
    app.include_router(router(lake, partial(asyncio.to_thread, Lookups(lake).answer)))

    def get(route, **query):
        return TestClient(app).get(f"/review/api/{route}", params={"dataset": "d", "video": "a", **query})

    frames = [get("frame", frame_index=index) for index in range(10)]
    assert [index for index, frame in enumerate(frames) if is_black(frame.content)] == [5, 6]
    assert [index for index, frame in enumerate(frames) if frame.headers["x-hidden"] == "1"] == [5, 6]
    assert not any(ink_px(frame.content) for frame in frames)
    assert ink_px(get("frame", frame_index=5, reveal=True).content) > 50
    assert not is_black(get("thumbnail").content)
    assert Image.open(io.BytesIO(frames[0].content)).size == (480, 270)


def test_a_models_verdict_hides_up_to_the_samples_on_either_side(phantom_lake, phantom_folder, tmp_path):
    lake = make_theatre_lake(phantom_lake, write_recordings(phantom_folder, tmp_path / "in"), tmp_path)
    hiding = hiding_for(lake, "theatre", "recorded")
    assert np.allclose(hiding.stretches[:2], [(-1, LEAD_S), (LEAD_S + 24, LEAD_S + 33)], atol=1e-3)

    [video] = [video for video in lake.videos("theatre") if video.video_id == "recorded"]
    redact(lake, [plan_redaction(lake, video, Hiding(surround=False, rectangles=((0, 0, 1, 0.1),)))])
    assert "recorded" not in lake.current(PREDICTIONS, "theatre", "phases@1")
    assert hiding_for(lake, "theatre", "recorded").stretches == hiding.stretches

    write_frames(tmp_path / "in/recorded.mkv", frames_of(phantom_folder / "videos/eye01.mp4")[:20])
    assert ingest(lake, Location.of(tmp_path / "in"), "theatre", IngestSettings(replace=["recorded"])).updated
    assert hiding_for(lake, "theatre", "recorded").stretches == ()


def test_an_overlay_hides_unless_it_is_asked(eyes, tmp_path):
    video = Location.of(write_frames(tmp_path / "a.mkv", [np.asarray(named(eye)) for eye in eyes[:4]]))
    timeline = Timeline("m@1", ["A"], 1, np.arange(4.0), np.ones((4, 1)), np.zeros(4, int))
    footage = Output(np.array([SURGERY, SURGERY, OUT_OF_BODY, SURGERY]), FOOTAGE)
    timeline = replace(timeline, outputs={"footage": footage})
    write_timeline(timeline, tmp_path / "hidden.mp4", video)
    write_timeline(timeline, tmp_path / "all.mp4", video, reveal=True)
    hidden, whole = (
        [frame[:260] for frame in frames_of(tmp_path / name)] for name in ("hidden.mp4", "all.mp4")
    )
    assert [frame.mean() < 5 for frame in hidden] == [False, False, True, False]
    assert not any(map(ink_px, hidden)) and all(map(ink_px, whole))
