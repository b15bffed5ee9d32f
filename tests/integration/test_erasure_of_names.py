"""Which videos an erasure takes: copies, parts and earlier ids, and none of them comes back."""

import shutil

import pytest
from typer.testing import CliRunner

from surglake.ingestion import ingest
from surglake.reporting.report import save_report
from surglake.scoring import score_model
from surglake.storage import Location
from surglake.upkeep.optimize import optimize
from surglake.upkeep.subject import find_subject
from surglake_cli.app import app
from surglake_schemas.errors import ErasedError, UsageError
from surglake_schemas.records import Video
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FRAMES, METRICS, VIDEOS
from tests import case_folder, erasing, lake_contents
from tests.case_folder import shown
from tests.erasing import erase_video
from tests.lake_contents import holding
from tests.numbered_videos import write_scenes, write_video
from tests.scored_lake import add_model, switching_at

run, ward = case_folder.run, erasing.ward
hashes_that_are_not_ids = lake_contents.hashes_that_are_not_ids


def test_copies_and_earlier_names_go_too_but_not_a_video_that_took_over_an_id(lake, tmp_path):
    def load(folder):
        assert not ingest(lake, Location.of(tmp_path / folder), None, IngestSettings()).failed

    original = write_video(tmp_path / "ward/old-name.mp4", 10)
    for folder in ("study", "mixed-up"):
        (tmp_path / folder).mkdir()
        shutil.copy(original, tmp_path / folder / f"{folder}-1.mp4")
        load(folder)
    load("ward")
    jpeg = lake.sql("SELECT jpeg FROM frames")[0][0].as_py()
    original.rename(tmp_path / "ward/new-name.mp4")
    write_video(tmp_path / "mixed-up/mixed-up-1.mp4", 10, first=500)
    load("ward")
    load("mixed-up")

    erase_video(lake, "new-name")
    assert [holding(lake, needle) for needle in (jpeg, "old-name", "new-name", "study-1")] == [[]] * 4
    assert lake.sql("SELECT video_id FROM frames WHERE jpeg NOT NULL")[0].to_pylist() == ["mixed-up-1"] * 2
    with pytest.raises(UsageError, match="no video 'new-name': it has been erased"):
        find_subject(lake, "new-name", "ward")


@pytest.mark.parametrize("other_goes_first", [False, True])
@pytest.mark.parametrize("optimized", [False, True])
def test_a_name_from_before_the_neutral_ids_goes_too(lake, run, ward, optimized, other_goes_first):
    (ward / "splits.csv").write_text("video,split\nMuster,test\nOther,test\n")
    run()
    jpeg = lake.sql("SELECT jpeg FROM frames WHERE video_id = 'Muster'")[0][0].as_py()
    answers = dict.fromkeys(("Muster", "Other"), switching_at(length=2))
    add_model(lake, "m", answers, phases=["Open", "Close"], table_versions=lake.table_versions(FRAMES))
    save_report(lake, score_model(lake, "m"))
    (ward / "videos.csv").write_text("file,id\nMuster,S1\nOther,S2\n")
    run()
    assert set(lake.rows.read(METRICS)["video_id"].to_pylist()) == {None, "S1", "S2"}
    assert not (lake.root / "reports").walk()
    if optimized:
        optimize(lake, keep_days=0)
    for video_id in ["S2", "S1"] if other_goes_first else ["S1"]:
        erase_video(lake, video_id)
    assert holding(lake, "Muster") == holding(lake, jpeg) == []
    assert list(lake.frames("d")) == ([] if other_goes_first else ["S2"])


@pytest.mark.parametrize("how", ["still being written", "retagged", "only labels", "unreadable"])
def test_an_erased_id_does_not_come_back_with_other_bytes(lake, run, ward, how):
    if how == "only labels":
        run(ward / "labels.csv")
    elif how == "unreadable":
        (ward / "Muster.mp4").write_bytes((ward / "Muster.mp4").read_bytes()[:500])
    if how != "only labels":
        run()
    erase_video(lake, "Muster")
    write_video(ward / "Muster.mp4", 20 if how == "still being written" else 10, tags={"title": "New"})
    report = run()
    assert (report.erased, holding(lake, "Muster")) == (["Muster"], [])
    assert any("give it a new id" in warning for warning in report.warnings)


@pytest.mark.parametrize("left", [["Other"], []])
def test_labels_that_outlive_the_file_do_not_bring_the_video_back(lake, run, ward, left):
    run()
    erase_video(lake, "Muster")
    for name in {"Muster", "Other"} - set(left):
        (ward / f"{name}.mp4").unlink()
    run()
    assert holding(lake, "Muster") == []


def test_files_that_were_loaded_singly_go_with_the_joined_id(lake, run, tmp_path):
    for name, first in (("Muster-a", 0), ("Muster-b", 10)):
        write_video(tmp_path / f"d/{name}.mp4", 10, first=first)
    run()
    ingest(lake, Location.of(tmp_path / "d/Muster-b.mp4"), "study", IngestSettings())
    jpegs = lake.sql("SELECT jpeg FROM frames")[0].to_pylist()
    (tmp_path / "d/videos.csv").write_text("file,id\nMuster-a,S1\nMuster-b,S1\n")
    run()
    erase_video(lake, "S1")
    assert not [path for needle in ("Muster", *jpegs) for path in holding(lake, needle)]
    (tmp_path / "d/videos.csv").write_text("file,id\nMuster-a,S2\nMuster-b,S3\n")
    assert run().erased == ["S2", "S3"]


def test_the_parts_of_a_video_that_format_1_joined_are_named(lake, run, tmp_path):
    for first, name in enumerate(("Doe", "Muster-a", "Muster-b", "Roe")):
        write_video(tmp_path / f"d/{name}.mp4", 10 + first, first=20 * first)
    run()
    (tmp_path / "d/videos.csv").write_text("file,id\nMuster-a,S1\nMuster-b,S1\n")
    ingest(lake, Location.of(tmp_path / "d"), "joined", IngestSettings())
    lake.rows.update(VIDEOS, lambda row: {**row, "source_key": None, "part_hashes": None})
    optimize(lake, keep_days=0)
    assert find_subject(lake, "S1").look_alikes == [("d", "Muster-a"), ("d", "Muster-b")]


def test_the_name_of_a_file_that_failed_before_it_got_its_neutral_id_goes(lake, run, ward):
    (ward / "Muster.mp4").write_text("half copied")
    run()
    write_video(ward / "Muster.mp4", 10)
    (ward / "videos.csv").write_text("file,id\nMuster,S1\nOther,S2\n")
    run()
    erase_video(lake, "S1")
    assert holding(lake, "Muster") == [] and shown(lake, "S2")[0] == 100


def test_the_name_leaves_other_videos_errors(lake, run, ward):
    (ward / "videos.csv").write_text("video,patient,split\nMuster,P1,train\nOther,P1,test\n")
    assert "Muster in train" in run().failed["Other"]
    erase_video(lake, "Muster")
    assert holding(lake, "Muster") == []
    assert "[erased] in train" in lake.videos("d", status="failed")[0].error


@pytest.mark.parametrize("content", [b"", b"the same stub"])
def test_files_that_cannot_be_read_are_not_copies_of_each_other(lake, run, ward, content):
    for name in ("Muster", "Other"):
        (ward / f"{name}.mp4").write_bytes(content)
    run()
    erase_video(lake, "Muster")
    assert [video.video_id for video in lake.videos("d", status=None)] == list(run().failed) == ["Other"]
    write_video(ward / "Other.mp4", 10)
    assert run().added == ["Other"]


@pytest.mark.parametrize("file_is_gone", [False, True])
def test_erasing_a_failed_copy_spares_the_surgery_and_says_so(lake, run, ward, file_is_gone):
    copy = shutil.copy(ward / "Other.mp4", ward / "Duplicate.mp4")
    run()
    if file_is_gone:
        copy.unlink()
        run()
    said = CliRunner().invoke(app, ["erase", "Duplicate", "--yes", "--lake", lake.root.uri]).stdout
    assert "only a failed copy of 'Other' of 'd', which stays" in said
    assert (holding(lake, "Duplicate"), shown(lake, "Other")) == ([], [100, 105])
    assert run().unchanged == ["Muster", "Other"]


def test_a_re_encoded_copy_is_named(lake, run, tmp_path):
    write_scenes(tmp_path / "d/a.mp4", 0, 20)
    write_scenes(tmp_path / "d/b.avi", 0, 20, codec="mpeg4")
    run()
    assert find_subject(lake, "a").look_alikes == [("d", "b")]


def test_a_rooms_name_is_free_for_its_next_recording(lake):
    first = Video("live", "room-3", content_hash="first")
    lake.save_videos([first, Video("live", "room-4")])
    erase_video(lake, "room-3")
    assert ([video.video_id for video in lake.videos()], holding(lake, "room-3")) == (["room-4"], [])
    with pytest.raises(ErasedError):
        lake.save_videos([first])
    lake.save_videos([Video("live", "room-3", content_hash="second")])
