"""A user's own folder, through reruns and mistakes."""

import os
import shutil

import pytest

from surglake.ingestion import examination, ingest
from surglake.lake import Lake
from surglake.storage import Location
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import ERASURES, FRAMES, TABLES
from tests import case_folder
from tests.case_folder import HEADER, edit, shown, splits
from tests.numbered_videos import write_video

source, run = case_folder.source, case_folder.run


def test_a_second_ingest_opens_no_video_and_commits_nothing(lake, source, run):
    report = run(fps=2)
    assert (report.added, report.frames_written, report.ok) == (["a", "b", "c"], 36, True)
    assert shown(lake, "a") == [n * 5 // 2 for n in range(12)]
    assert sorted(splits(lake).values()) == ["test", "train", "val"]
    versions = lake.table_versions(*TABLES.values())
    assert run(mapper=None).unchanged == ["a", "b", "c"]
    assert lake.table_versions(*TABLES.values()) == versions


def test_only_what_changed_is_done_again(lake, source, run):
    run()
    before = lake.frames("d")
    edit(source / "labels.csv", "a,2,6,Close", "a,3,6,Close")
    write_video(source / "b.mp4", 35, seed=9)
    os.utime(source / "c.mp4", (1, 1))
    report = run()
    after = lake.frames("d")
    assert (report.frames_written, after["a"], after["c"]) == (7, before["a"], before["c"])
    assert after["b"].fingerprint != before["b"].fingerprint
    assert lake.labels.read("d")["a"].phases[1].start_s == 3
    assert run(jpeg_quality=50).frames_written == 19


def test_a_label_change_hashes_nothing(source, run, monkeypatch):
    run()
    edit(source / "labels.csv", "a,2,6", "a,3,6")
    monkeypatch.delattr(examination, "content_hash")
    assert run().updated == ["a"]


def test_bad_videos_are_listed_while_the_rest_load(lake, source, run):
    good = (source / "b.mp4").read_bytes()
    (source / "b.mp4").write_bytes(good[: len(good) // 2])
    (source / "empty.mov").touch()
    report = run()
    assert (report.added, sorted(report.failed), report.ok) == (["a", "c"], ["b", "empty"], False)
    assert "b.mp4 cannot be read" in lake.videos("d", status="failed")[0].error
    (source / "b.mp4").write_bytes(good)
    assert run().added == ["b"]


def test_a_labelling_mistake_costs_no_frames_and_no_split(lake, source, run):
    run()
    before = splits(lake)
    edit(source / "labels.csv", "a,2,6", "a,2,600")
    assert "end at 600.00 s and the video at 6.00 s" in run().failed["a"]
    edit(source / "labels.csv", "a,2,600", "a,2,6")
    assert (run().frames_written, splits(lake)) == (0, before)


def test_an_unreadable_label_file_changes_nothing(lake, source, run):
    run()
    (source / "labels.csv").write_text("")
    with pytest.raises(SurglakeError, match=r"labels\.csv"):
        run()
    assert len(lake.labels.read("d")) == len(lake.videos("d")) == 3


def test_a_dry_run_lists_every_problem_and_writes_nothing(lake, source, run):
    shutil.copy(source / "a.mp4", source / "z.mp4")
    (source / "broken.mp4").write_text("not a video")
    (source / "splits.csv").write_text("video,split\na,train\nz,test\nb,val\nc,val\n")
    edit(source / "labels.csv", "b,2,6,Close", "b,1,6,Close\nq,0,1,Open")
    edit(source / "labels.csv", "c,2,6", "c,2,60")
    report = run(dry_run=True)
    assert (report.added, sorted(report.failed)) == (["a"], ["b", "broken", "c", "z"])
    assert report.failed["z"] == "it is a copy of a, and the two are in train and test"
    assert report.problems == ["labels.csv line 6: 'q' is not among the videos"]
    assert not lake.root.exists()
    assert run().failed == report.failed


def test_corrections_outlive_changed_files_and_mended_names_retire(lake, source, run):
    edit(source / "labels.csv", "c,2,6,Close", "c,2,6,Clsoe")
    run()
    lake.labels.correct("d", "a", [Interval(0, 6, "Close")], "someone", base_version=1)
    edit(source / "labels.csv", "Clsoe", "Close")
    edit(source / "labels.csv", "a,0,2", "a,1,2")
    assert "a: its corrected phases were kept in place of those in the files" in run().warnings
    assert lake.labels.read("d")["a"].phases == (Interval(0, 6, "Close", "person"),)
    assert lake.dataset("d").phases == ["Open", "Close"]


def test_labels_and_videos_may_come_separately(lake, source, run, tmp_path):
    (tmp_path / "later").mkdir()
    shutil.move(source / "labels.csv", tmp_path / "later")
    run()
    assert set(splits(lake).values()) == {None}
    assert run(tmp_path / "later").updated == ["a", "b", "c"]
    run()
    assert (len(lake.labels.read("d")), len(lake.frames("d"))) == (3, 3)
    assert sorted(splits(lake).values()) == ["test", "train", "val"]


def test_labels_from_elsewhere_never_cost_a_video_its_frames(lake, source, run, tmp_path):
    edit(source / "labels.csv", "c,0,2,Open\nc,2,6,Close\n", "")
    run()
    (tmp_path / "later").mkdir()
    (later := tmp_path / "later/labels.csv").write_text(HEADER + "c,0,600,Open\n")
    assert "end at 600.00 s" in run(later).failed["c"]
    edit(later, "600", "6")
    assert (run(later).updated, run(later).unchanged, run().unchanged) == (["c"], ["c"], ["a", "b", "c"])
    assert len(lake.frames("d")) == len(lake.labels.read("d")) == 3

    edit(source / "labels.csv", "a,2,6", "a,2,600")
    run()
    later.write_text(HEADER + "a,0,6,Open\n")
    assert "must be mended first" in run(later).failed["a"]
    assert "a" in lake.samples.index(FRAMES, "d")


def test_labels_that_come_alone_make_no_new_videos(lake, source, run, tmp_path):
    run()
    (later := tmp_path / "later.csv").write_text(HEADER + "A.mp4,0,6,Open\nq,0,6,Other\n")
    report = run(later)
    assert (report.added, report.updated) == ([], ["a"])
    assert report.problems == [
        "q was left out: the dataset has no video with this id. Ingest the video first"
    ]
    assert lake.labels.read("d")["a"].phases == (Interval(0, 6, "Open"),)
    assert lake.dataset("d").phases == ["Open", "Close"]


def test_a_copy_ingested_alone_is_no_rename(source, run):
    run()
    assert run(shutil.copy(source / "a.mp4", source / "z.mp4")).failed == {"z": "it is a copy of a"}


def test_another_folders_video_never_replaces_one_of_the_same_name(lake, source, run, tmp_path):
    run()
    write_video(tmp_path / "other/a.mp4", 10, first=500)
    assert "already has another video with this id" in run(tmp_path / "other").failed["a"]
    assert shown(lake, "a")[0] == 0


def test_an_erased_video_does_not_come_back(lake, source, run, tmp_path):
    elsewhere = Lake(tmp_path / "elsewhere")
    ingest(elsewhere, Location.of(source), "d", IngestSettings())
    lake.rows.replace(ERASURES, [{"content_hash": elsewhere.videos("d")[0].content_hash}])
    assert run(dry_run=True).erased == run().erased == ["a"]
    assert (
        [video.video_id for video in lake.videos("d", status=None)]
        == list(lake.labels.read("d"))
        == ["b", "c"]
    )


def test_a_models_predictions_are_not_taken_as_labels(lake, source, run):
    (source / "labels.csv").unlink()
    (source / "a.csv").write_text("time_s,phase,confidence\n0,Open,0.9\n1,Open,0.9\n")
    assert "predictions" in run().warnings[0]
    assert not lake.labels.read("d")
