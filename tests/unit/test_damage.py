"""Files of a lake that a power cut, a full disk or a person has damaged."""

import errno
import json
import logging
import os
from pathlib import Path

import pytest
from deltalake import DeltaTable
from typer.testing import CliRunner

from surglake.extraction.fill import fill
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.status import lake_status
from surglake.storage import Location
from surglake.upkeep.check import REPAIR, check, check_and_repair
from surglake.upkeep.erasure import erase
from surglake.upkeep.subject import find_subject
from surglake_cli.advice import next_command
from surglake_cli.app import app
from surglake_schemas.errors import DamageError, SurglakeError
from surglake_schemas.records import Interval, Video
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FEATURES, FRAMES, MODELS, PHASE_LABELS, PREDICTIONS
from tests import case_folder
from tests.case_folder import edit, shown
from tests.numbered_videos import write_video
from tests.scored_lake import add_model, add_videos, switching_at, write

source = case_folder.source
INGEST = ["ingest", "PATH", "--dataset", "d"]
TABLES = ("datasets", "videos", "frames", "phase_labels")


@pytest.fixture
def run(lake, source):
    """Each run is a new process, and has read nothing yet."""
    return lambda: ingest(Lake(lake.root), Location.of(source), "d", IngestSettings())


@pytest.fixture
def loaded(lake, source, run):
    """After two ingests, the second of which changed every table."""
    run()
    write_video(source / "e.mp4", 30, first=500)
    edit(source / "labels.csv", "a,2,6,Close", "a,3,6,Close\ne,0,6,Wash")
    run()
    return lake


def contents(lake):
    lake = Lake(lake.root)
    videos = [(video.video_id, video.split, shown(lake, video.video_id)) for video in lake.videos("d")]
    counts = [len(lake.sql(f"FROM {table}")) for table in TABLES]
    return videos, lake.labels.read("d"), lake.dataset("d").phases, counts


def commits(lake, table):
    return sorted(Path(lake.root.path, table, "_delta_log").glob("*.json"))


def data_file(lake, table):
    return Path(lake.log(table).location.path, max(lake.log(table).files(), key=lambda file: file.path).path)


def spoil(path, how):
    content = path.read_bytes()
    if how == "deleted":
        path.unlink()
    else:
        flipped = content[:200] + bytes(byte ^ 255 for byte in content[200:-900]) + content[-900:]
        path.write_bytes({"emptied": b"", "cut": content[: len(content) // 2], "altered": flipped}[how])


@pytest.mark.parametrize("how", ["emptied", "cut"])
@pytest.mark.parametrize("table", TABLES)
def test_a_broken_newest_commit_is_noticed_and_a_rerun_mends_it(loaded, run, table, how, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("surglake"), "propagate", True)
    before = contents(loaded)
    assert check(loaded) == []
    spoil(commits(loaded, table)[-1], how)
    with pytest.raises(DamageError, match=r"\.json is .*`surglake check`"):
        Lake(loaded.root).sql(f"FROM {table}")
    assert [(damage.table, damage.mend) for damage in check(Lake(loaded.root))] == [(table, REPAIR)]
    assert run().ok and f"Repaired: the table {table} was damaged" in caplog.text
    assert (contents(loaded), check(Lake(loaded.root))) == (before, [])


@pytest.mark.parametrize("lost", [[0], [1], [0, 1, 2]])
@pytest.mark.parametrize("table", ["frames", "phase_labels"])
def test_earlier_commits_can_be_lost_too(loaded, run, table, lost):
    before, files = contents(loaded), commits(loaded, table)
    for version in lost:
        spoil(files[version], "emptied")
    assert {damage.table for damage in check(Lake(loaded.root))} == {table}
    check_and_repair(Lake(loaded.root))
    run()
    assert (contents(loaded), check(Lake(loaded.root))) == (before, [])


def test_a_lost_commit_leaves_no_video_there_twice(loaded, source, run):
    write_video(source / "a.mp4", 30, first=700)
    run()
    write_video(source / "b.mp4", 30, first=800)
    run()
    write_video(source / "a.mp4", 30, first=900)
    before = run() and contents(loaded)
    spoil(commits(loaded, "frames")[-3], "emptied")
    check_and_repair(Lake(loaded.root))
    run()
    assert contents(loaded) == before


def test_a_correction_outlives_the_loss_of_its_commit(loaded, run):
    loaded.labels.correct("d", "b", [Interval(0, 6, "Close")], "someone", 1)
    before = contents(loaded)
    spoil(commits(loaded, "phase_labels")[-1], "emptied")
    assert "its rows were found again" in check_and_repair(Lake(loaded.root))[0]
    assert contents(loaded) == before


def test_a_broken_checkpoint_costs_nothing(loaded, run):
    before = contents(loaded)
    loaded.log(PHASE_LABELS).checkpoint()
    spoil(next(Path(loaded.root.path).glob("phase_labels/_delta_log/*.parquet")), "cut")
    assert check(Lake(loaded.root)) and run().ok
    assert (contents(loaded), check(Lake(loaded.root))) == (before, [])


@pytest.mark.parametrize("how", ["deleted", "cut", "altered"])
def test_a_small_tables_broken_file_is_named_and_a_rerun_mends_it(loaded, run, how):
    before, file = contents(loaded), data_file(loaded, PHASE_LABELS)
    spoil(file, how)
    for read in (Lake(loaded.root).labels.read, lambda _: Lake(loaded.root).sql("FROM phase_labels")):
        with pytest.raises(DamageError, match=file.name):
            read("d")
    assert [damage.table for damage in check(Lake(loaded.root))] == ["phase_labels"]
    run()
    assert (contents(loaded), check(Lake(loaded.root))) == (before, [])


@pytest.mark.parametrize("how", ["deleted", "cut"])
def test_lost_frames_show_in_status_and_a_rerun_samples_that_video_again(loaded, run, how):
    before, file = contents(loaded), data_file(loaded, FRAMES)
    spoil(file, how)
    with pytest.raises(DamageError, match=file.name):
        contents(loaded)
    with pytest.raises(DamageError, match=file.name):
        loaded.sql("SELECT jpeg FROM frames")
    status = lake_status(loaded)
    assert (len(status.damage), next_command(loaded, status)) == (1, INGEST)
    result = CliRunner().invoke(app, ["check", "--json", "--lake", loaded.root.uri])
    assert (result.exit_code, [damage["mend"] for damage in json.loads(result.stdout)["damage"]]) == (
        1,
        [INGEST],
    )
    assert run().frames_written == 6
    assert contents(loaded) == before
    assert CliRunner().invoke(app, ["check", "--lake", loaded.root.uri]).exit_code == 0


def test_altered_frames_are_found_by_reading_them(loaded, run):
    before = contents(loaded)
    content = (file := data_file(loaded, FRAMES)).read_bytes()
    middle = content.index(b"\xff\xda") + 100
    file.write_bytes(content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :])
    assert [damage.mend for damage in check(loaded)] == [REPAIR]
    check_and_repair(loaded)
    assert [damage.mend for damage in check(loaded)] == [INGEST]
    run()
    assert (contents(loaded), check(loaded)) == (before, [])


def test_a_deleted_newest_commit_does_not_leave_a_video_unlabelled(loaded, run):
    commits(loaded, "phase_labels")[-1].unlink()
    assert [(damage.video_id, damage.mend) for damage in check(Lake(loaded.root))] == [("e", INGEST)]
    before = {"a": 3, "e": 0}
    run()
    labels = Lake(loaded.root).labels.read("d")
    assert {video_id: labels[video_id].phases[-1].start_s for video_id in before} == before


def test_an_extraction_makes_its_lost_file_again(lake):
    add_videos(lake, {"a": "test", "b": "test"}, length=2)

    def extract():
        sources, rows = dict.fromkeys("ab", (None, 1)), [{"frame_index": [0], "time_s": [0.0]}]
        return fill(lake, FEATURES, "d", "backbone@1", sources, lambda *_: rows, map, 1)

    extract()
    spoil(data_file(lake, FEATURES), "cut")
    assert [d.mend for d in check(lake)] == [
        ["extract", "features", "--dataset", "d", "--model", "backbone@1"]
    ]
    assert (len(extract().computed), check(lake)) == (1, [])


def test_rows_that_no_job_can_make_again_are_dropped_on_request(lake):
    lake.save_videos([Video("live", "room", source="stream")])
    lake.samples.commit(PREDICTIONS, [write(lake, PREDICTIONS, "live", "room", "f", "m@1", [0])])
    spoil(data_file(lake, PREDICTIONS), "deleted")
    assert [damage.mend for damage in check(lake)] == [REPAIR]
    assert check_and_repair(lake) and not check(lake)


def test_a_lost_models_answers_do_not_pass_to_the_next_of_its_number(lake):
    add_videos(lake, {"a": "test"})
    for _ in range(2):
        add_model(lake, "m", {"a": switching_at(20)})
    spoil(data_file(lake, MODELS), "deleted")
    check_and_repair(lake := Lake(lake.root))
    assert [stored.slot.maker for stored in lake.samples.all(PREDICTIONS)] == ["m@1"]


def test_no_job_repairs_the_list_of_erasures_by_itself(loaded, run):
    erase(loaded, find_subject(loaded, "a"))
    spoil(commits(loaded, "erasures")[-1], "emptied")
    with pytest.raises(DamageError):
        run()
    check_and_repair(Lake(loaded.root))
    assert run().erased == ["a"]


def test_a_commit_and_its_files_are_synced_before_it_counts(lake, monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.append(os.fstat(fd).st_ino), fsync(fd)))
    add_videos(lake, {"a": "test"}, length=2)
    for table in (FRAMES, PHASE_LABELS):
        file, commit = data_file(lake, table), commits(lake, table.name)[-1]
        assert synced.index(file.stat().st_ino) < synced.index(commit.stat().st_ino)
        assert {path.stat().st_ino for path in (file.parent, commit.parent, commit.parent.parent)} <= set(
            synced
        )


def test_a_disk_without_hard_links_is_named(lake, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    monkeypatch.setattr(DeltaTable, "create", refuse)
    with pytest.raises(SurglakeError, match="has no hard links"):
        lake.save_videos([Video("d", "a")])
