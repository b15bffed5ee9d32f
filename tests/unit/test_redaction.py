"""`redact`, judged by the pixels of every frame that any file of the lake still holds."""

import json
import shutil

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from typer.testing import CliRunner

from surglake.ingestion import ingest
from surglake.lake.hiding import hiding_for
from surglake.storage import Location
from surglake.upkeep import redaction
from surglake.upkeep.check import check
from surglake.video.hiding import is_black
from surglake_cli.app import app
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Interval, Labels
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import ACCESS_LOG, FEATURES, REDACTIONS
from tests import case_folder
from tests.burnt_in import in_circle, ink_px, with_details
from tests.erasing import erase_video
from tests.lake_contents import holding
from tests.scored_lake import write
from tests.theatre import frames_of, write_frames

run = case_folder.run
ON_THE_PICTURE = ["--rectangle", "190,230,300,260"]


@pytest.fixture(scope="module")
def frames(phantom_folder):
    """Details in a corner and a name on the picture. The scope is outside the body in frames 2 and 3."""
    eyes = frames_of(phantom_folder / "videos/eye01.mp4")[:8]
    scenes = (Image.fromarray(eye[..., ::-1] if n in (2, 3) else eye) for n, eye in enumerate(eyes))
    named = (with_details(in_circle(scene), size_px=11) for scene in scenes)
    return [np.asarray(with_details(frame, (200, 235), 16, "DOE, Jane")) for frame in named]


@pytest.fixture
def video(frames, tmp_path):
    return write_frames(tmp_path / "d/a.mkv", frames)


def command(lake, *words, **options):
    return CliRunner().invoke(app, ["redact", *words, "--lake", lake.root.uri], **options)


def ink_anywhere(lake):
    files = [f.location.path for f in (lake.root / "frames").walk() if "_delta_log" not in f.location.uri]
    return sum(ink_px(jpeg) for file in files for jpeg in pq.read_table(file)["jpeg"].to_pylist())


def stored(lake, video_id="a", dataset="d"):
    return lake.frames(dataset)[video_id].read()["jpeg"].to_pylist()


def black(lake):
    return [index for index, jpeg in enumerate(stored(lake)) if is_black(jpeg)]


def test_it_shows_first_and_then_blanks_every_version_and_copy(lake, run, video, tmp_path):
    run(jpeg_quality=70)
    run(jpeg_quality=90)
    ingest(lake, Location.of(video), "copy", IngestSettings())
    lake.labels.ingest("d", {"a": Labels(out_of_body=(Interval(6, 7),))})
    lake.samples.commit(FEATURES, [write(lake, FEATURES, "d", "a", "x", "net@1", [0], vector=[[1234.5] * 4])])
    words = ["a", "--dataset", "d", *ON_THE_PICTURE]
    whole = stored(lake)
    [row] = json.loads(command(lake, *words, "--preview", str(tmp_path / "p.png"), "--json").stdout)["videos"]
    assert (row["blanked_whole"], Image.open(tmp_path / "p.png").width) == (3, 1920)
    assert lake.rows.read(ACCESS_LOG, action="revealed", item="preview").num_rows == 1
    before, asked = lake.root.walk(), command(lake, *words, input="n\n")
    assert asked.exit_code == 1 and "can miss" in asked.stderr and lake.root.walk() == before
    assert stored(lake) == whole

    assert command(lake, *words, "--yes").exit_code == 0
    assert (ink_anywhere(lake), black(lake), check(lake)) == (0, [2, 3, 6], [])
    assert stored(lake) == stored(lake, dataset="copy")
    assert holding(lake, np.float32(1234.5).tobytes()) == []
    assert lake.rows.read(ACCESS_LOG, action="redacted").num_rows == 2
    once = stored(lake)
    assert command(lake, *words, "--yes").exit_code == 0
    assert (stored(lake), lake.rows.read(REDACTIONS).num_rows) == (once, 1)
    # The file still has it all, so even a user who asks to see everything does not get it through playback.
    assert ink_px(hiding_for(lake, "d", "a", reveal=True).rgb(frames_of(video)[0], 0)) == 0
    erase_video(lake, "a", "d")
    assert lake.rows.read(REDACTIONS).num_rows == 0


def test_no_ingest_brings_the_pixels_back_unasked(lake, run, video, frames):
    run()
    command(lake, "a", "--yes")
    command(lake, "a", "--yes", "--only-given", "--rectangle", "40%,85%,63%,97%", "--stretch", "0:05-0:06")
    once = stored(lake)
    assert (run().unchanged, black(lake)) == (["a"], [2, 3, 5])
    assert "redacted" in str(run(fps=2).warnings)
    assert black(lake) == [3, 4, 5, 6, 7, 9, 10, 11]
    run(fps=1)
    assert stored(lake) == once
    video = video.rename(video.with_name("b.mkv"))
    assert run().added == ["b"]
    write_frames(video, frames[:-1])
    assert "would bring those pixels back" in run().failed["b"]
    assert (ink_anywhere(lake), stored(lake, "b")) == (0, once)
    assert run(replace=["b"]).updated == ["b"] and ink_anywhere(lake)


def test_a_redaction_can_be_forgotten(lake, run, video):
    run()
    whole = stored(lake)
    command(lake, "a", "--yes")
    assert command(lake, "a", "--forget", "--yes").exit_code == 0
    run()
    assert stored(lake) == whole


def test_a_redaction_that_broke_off_is_found_and_finished(lake, run, video, monkeypatch):
    run()
    with monkeypatch.context() as patch:
        patch.setattr(redaction, "_FROM_PIXELS", None)
        assert isinstance(command(lake, "a", "--yes", *ON_THE_PICTURE).exception, TypeError)
    assert ["redact", "a", "--dataset", "d"] in [damage.mend for damage in check(lake)]
    assert command(lake, "a", "--yes").exit_code == 0
    assert (ink_anywhere(lake), check(lake)) == (0, [])


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["a", "--rectangle", "0,0,9999,10"], "within 480x270"),
        (["a", "--rectangle", "50,0,20,10"], "LEFT,TOP,RIGHT,BOTTOM"),
        (["a", "--stretch", "5"], "START-END"),
        (["a", "--stretch", "0-7"], "Most of a would go"),
        (["b"], "is not a video"),
        ([], "Name the videos"),
    ],
)
def test_a_doubtful_request_changes_nothing(lake, run, video, words, why):
    run()
    before, error = lake.root.walk(), command(lake, *words, "--yes").exception
    assert isinstance(error, UsageError) and why in str(error) and lake.root.walk() == before


@pytest.mark.parametrize("of_file", [False, True])
def test_a_copy_has_no_writing_no_tags_and_no_out_of_body_frame(lake, run, video, tmp_path, of_file):
    run(neutral_ids=str(tmp_path / "key.csv"))
    what = [str(video)] if of_file else [lake.videos()[0].video_id, "--source", str(video.parent)]
    assert command(lake, *what, *ON_THE_PICTURE, "--out", str(tmp_path / "copy.mp4")).exit_code == 0
    copy = frames_of(tmp_path / "copy.mp4")
    assert [frame.max() < 10 for frame in copy] == [n in (2, 3) for n in range(8)]
    assert not any(map(ink_px, copy)) and ink_anywhere(lake)
    with av.open(tmp_path / "copy.mp4") as container:
        assert len(container.streams) == 1 and "creation_time" not in container.metadata
    original = shutil.copy(video, tmp_path / "original.mp4")
    assert "only copy" in str(command(lake, *what, "--out", str(original)).exception)


def test_pictures_without_red_can_be_kept(lake, run, video):
    run()
    assert command(lake, "a", "--any-colour", "--yes", *ON_THE_PICTURE).exit_code == 0
    assert (black(lake), ink_anywhere(lake)) == ([], 0)
