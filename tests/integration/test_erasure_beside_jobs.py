"""An erasure while other jobs are at work on the lake."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from surglake.extraction.fill import fill
from surglake.lake import Lake, history, log_files, repair
from surglake.reporting.report import save_report
from surglake.scoring import score_model
from surglake.upkeep.check import check
from surglake_schemas.errors import ErasedError
from surglake_schemas.records import Interval, Video
from surglake_schemas.tables import FEATURES, FRAMES, VIDEOS
from tests import case_folder, erasing, lake_contents
from tests.erasing import erase_video
from tests.lake_contents import PATIENT, add_history, holding
from tests.numbered_videos import write_video
from tests.scored_lake import PHASES, add_videos, write

run, ward = case_folder.run, erasing.ward
hashes_that_are_not_ids = lake_contents.hashes_that_are_not_ids


def test_two_erasures_may_run_at_once(lake, run, ward, monkeypatch):
    run()
    read_all = history._read_all

    def overtaken(files):
        monkeypatch.setattr(history, "_read_all", read_all)
        erase_video(lake, "Other")
        return read_all(files)

    monkeypatch.setattr(history, "_read_all", overtaken)
    erase_video(lake, "Muster")
    assert (holding(lake, "Muster"), holding(lake, "Other"), check(lake)) == ([], [], [])


@pytest.mark.parametrize(
    ("module", "reader", "table"), [(log_files, "in_parallel", FRAMES), (repair, "_read", VIDEOS)]
)
def test_a_repair_does_not_take_a_running_erasure_for_damage(
    lake, run, ward, monkeypatch, module, reader, table
):
    run()
    read = getattr(module, reader)

    def overtaken(*arguments):
        monkeypatch.undo()
        erase_video(lake, "Muster")
        return read(*arguments)

    monkeypatch.setattr(module, reader, overtaken)
    log = lake.log(table)
    found = log_files.broken_entries(log.location) if table is FRAMES else repair.unreadable_files(log)
    assert found == []


@pytest.mark.parametrize("moment", ["before it is written", "before it is committed", "during the commit"])
def test_erasure_wins_against_a_running_extraction(lake, monkeypatch, moment):
    add_videos(lake, {"other": "test", PATIENT: "test"}, length=2)
    lake.samples.commit(FEATURES, [write(lake, FEATURES, "d", "other", "x", "old@1", [0])])
    pending = [moment]

    def erase_at(now):
        if now in pending:
            pending.clear()
            erase_video(lake, PATIENT)

    def mapper(function, tasks):
        erase_at("before it is written")
        results = list(map(function, tasks))
        assert moment != "before it is written" or not holding(lake, PATIENT)  # Were the job killed now.
        erase_at("before it is committed")
        return results

    refuse = lake.samples._refuse_erased
    monkeypatch.setattr(
        lake.samples, "_refuse_erased", lambda rows: (refuse(rows), erase_at("during the commit"))
    )
    sources = dict.fromkeys(("other", PATIENT), (None, 1))
    rows = [{"frame_index": [0], "time_s": [0.0]}]
    report = fill(lake, FEATURES, "d", "backbone@1", sources, lambda *_: rows, mapper, 1)
    assert (report.computed, report.failed, pending, holding(lake, PATIENT)) == (["other"], {}, [], [])


def test_erasure_wins_against_a_running_ingest(lake, run, ward):
    run()
    write_video(ward / "Muster.mp4", 20)
    write_video(ward / "New.mp4", 10, first=300)
    calls = []

    def mapper(function, items):
        results = list(map(function, items))
        if calls:
            erase_video(lake, "Muster")
        calls.append(items)
        return results

    report = run(mapper=mapper)
    assert (report.erased, report.added, holding(lake, "Muster")) == (["Muster"], ["New"], [])


def test_erasure_wins_against_writers_that_never_pause(lake):
    add_videos(lake, {"other": "test", PATIENT: "test"}, length=2)
    is_done = []

    def keep_writing(video_id):
        own, count = Lake(lake.root), 0
        while not is_done or count < 3:
            count += 1
            own.save_videos([Video("d", video_id, frame_count=count)])
            own.samples.commit(FRAMES, [write(own, FRAMES, "d", video_id, "f", None, [0], jpeg=[b""])])
            time.sleep(0.01)
        return count

    with ThreadPoolExecutor(2) as pool:
        theirs, others = pool.submit(keep_writing, PATIENT), pool.submit(keep_writing, "other")
        try:
            erase_video(lake, PATIENT)
        finally:
            is_done.append(True)
        assert isinstance(theirs.exception(), ErasedError | FileNotFoundError)
    assert [video.frame_count for video in lake.videos()] == [others.result()]
    assert (holding(lake, PATIENT), list(lake.samples.index(FRAMES, "d"))) == ([], ["other"])


def test_scores_of_an_erased_video_are_not_stored(lake):
    add_history(lake)
    result = score_model(lake, "m")
    erase_video(lake, PATIENT)
    with pytest.raises(ErasedError):
        save_report(lake, result)
    with pytest.raises(ErasedError):
        lake.labels.correct("d", PATIENT, [Interval(0, 1, PHASES[0])], "someone", 0)
    assert holding(lake, PATIENT) == []
