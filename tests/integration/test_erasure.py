"""`erase`, judged by what other programs can still find in the lake."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from typer.testing import CliRunner

from surglake.extraction.fill import fill
from surglake.ingestion import ingest
from surglake.ingestion.renaming import remove_videos
from surglake.lake import Lake, history, log_files, repair
from surglake.lake.delta import VersionGone
from surglake.reporting.report import save_report
from surglake.scoring import score_model
from surglake.storage import Location
from surglake.training.plan import Request, make_plan
from surglake.training.runs import Run
from surglake.upkeep.check import check
from surglake.upkeep.erasure import erase
from surglake.upkeep.optimize import optimize
from surglake.upkeep.subject import find_subject
from surglake_cli.app import app
from surglake_schemas.errors import ErasedError, UsageError
from surglake_schemas.records import Interval, Video, video_key
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import ERASURES, FEATURES, FRAMES, METRICS, VIDEOS
from tests import case_folder, lake_contents
from tests.case_folder import HEADER, shown
from tests.lake_contents import PATIENT, add_history, current_rows, holding
from tests.numbered_videos import write_scenes, write_video
from tests.scored_lake import PHASES, add_model, add_videos, switching_at, write

run, hashes_that_are_not_ids = case_folder.run, lake_contents.hashes_that_are_not_ids


def erase_video(lake, video_id, dataset=None):
    other_process = Lake(lake.root)
    return erase(other_process, find_subject(other_process, video_id, dataset))


@pytest.fixture
def ward(tmp_path):
    for first, name in enumerate(("Muster", "Other")):
        write_video(tmp_path / f"d/{name}.mp4", 10, first=100 * first)
    (tmp_path / "d/labels.csv").write_text(HEADER + "Muster,0,2,Open\nOther,0,2,Open\n")
    return tmp_path / "d"


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_erase_takes_the_video_and_nothing_else_and_changes_no_file(store, lake, request):
    lake = lake if store == "disk" else Lake(request.getfixturevalue("s3_folder"))
    add_history(lake)
    before, server = current_rows(lake, skipping=PATIENT), Lake(lake.root)
    files = {f.location: f for f in lake.root.walk() if f.location.name != "_last_checkpoint"}
    assert len(server.frames("d")) == len(server.labels.read("d")) == 2
    assert any("checkpoint" in path for path in holding(lake, PATIENT))

    erase_video(lake, PATIENT)

    assert holding(lake, PATIENT) == holding(lake, b"their pixels") == []
    assert before.items() <= current_rows(lake).items()
    assert all(files.get(file.location, file) == file for file in lake.root.walk())
    assert [file.location.parent.name for file in (lake.root / "analyses").walk()] == ["another"]
    # A process that had the tables open all along goes on reading and writing them.
    assert list(server.samples.index(FRAMES, "d")) == list(server.labels.read("d")) == ["other"]
    for version in range(1, 21):
        server.labels.correct("d", "other", [Interval(0, version, PHASES[0])], "someone", version)
        server.samples.commit(FRAMES, [write(lake, FRAMES, "d", "other", "other", None, [0], jpeg=[b""])])
    assert holding(lake, PATIENT) == check(lake) == []
    assert {t.folder: t.superseded for t in optimize(lake, keep_days=0)}["frames"] == 20


def test_a_date_gives_its_own_version_or_an_error(lake):
    dates = []
    for name in ("a", PATIENT, "c", "e"):
        add_videos(lake, {name: "test"}, length=2)
        time.sleep(0.02)
        dates.append(datetime.now(UTC))
        time.sleep(0.02)

    def at(table, date):
        delta = DeltaTable((lake.root / table).url)
        delta.load_as_version(date)
        return delta.version()

    assert [at("videos", date) for date in dates] == [at("frames", date) for date in dates] == [1, 2, 3, 4]
    add_model(lake, "early", {}, table_versions={"videos": 1})
    add_model(lake, "late", {}, table_versions={"videos": 3, "frames": 3})
    done = erase_video(lake, PATIENT)

    assert [at("videos", date) for date in dates] == [1, 2, 3, 4]
    for date in dates:
        with pytest.raises(DeltaError):
            at("frames", date)
    assert (done.models_with_lost_pins, done.tables_with_lost_versions) == (
        ["late@1"],
        ["frames", "phase_labels", "videos"],
    )
    assert len(lake.sql("FROM videos", versions={"videos": 1})) == 1
    for table in ("videos", "frames"):
        with pytest.raises(VersionGone, match=f"Version 3 of {table} is gone: `surglake erase`"):
            lake.sql(f"FROM {table}", versions={table: 3})


@pytest.mark.parametrize("deletions", [0, 2, 12, 30, 55])
def test_a_broken_erasure_leaves_the_lake_readable_and_a_rerun_finishes_it(lake, monkeypatch, deletions):
    add_history(lake)
    before = current_rows(lake, skipping=PATIENT)
    left, delete = iter(range(deletions)), Location.delete

    def failing(location):
        if next(left, None) is None:
            raise KeyboardInterrupt
        delete(location)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Location, "delete", failing)
        erase_video(lake, PATIENT)
    assert before.items() <= current_rows(Lake(lake.root), skipping=PATIENT).items()
    assert [damage.mend for damage in check(Lake(lake.root))] == [["erase", PATIENT, "--dataset", "d"]]
    erase_video(lake, PATIENT)
    assert holding(lake, PATIENT) == check(Lake(lake.root)) == []


def test_a_bucket_keeps_no_old_object_or_unfinished_upload(seaweed, s3_folder):
    lake, bucket = Lake("s3://versioned/lake"), {"Bucket": "versioned"}
    seaweed.client.create_bucket(**bucket)
    seaweed.client.put_bucket_versioning(**bucket, VersioningConfiguration={"Status": "Enabled"})
    add_videos(lake, {"other": "test", PATIENT: "test"}, length=2)
    seaweed.client.create_multipart_upload(
        **bucket, Key=f"lake/frames/{video_key('d', PATIENT)}/killed.parquet"
    )
    erase_video(lake, PATIENT)
    versions = seaweed.client.list_object_versions(**bucket)["Versions"]
    assert all(version["IsLatest"] or "_probe" in version["Key"] for version in versions)
    assert list(lake.frames("d")) == ["other"]
    assert holding(lake, PATIENT) == []
    assert not seaweed.client.list_multipart_uploads(**bucket, Prefix=lake.root.prefix).get("Uploads")


def test_erase_names_the_models_and_ingest_does_not_bring_the_video_back(
    phantom_lake, phantom_folder, tmp_path
):
    lake = Lake(shutil.copytree(phantom_lake.root.path, tmp_path / "copy"))
    unfinished = Run.of(lake, make_plan(lake, Request("tcn", "phantom", "unfinished", "tiny")))
    unfinished.work(until_epoch=1)
    payloads = [
        lake.sql(f"SELECT {column} FROM {table} WHERE video_id = 'eye02' AND frame_index = 30")[0][0].as_py()
        for table, column in (("frames", "jpeg"), ("masks", "png"))
    ]
    command = ["erase", "eye02", "--lake", lake.root.uri]
    assert CliRunner().invoke(app, command, input="n\n").exit_code == 1
    assert isinstance(CliRunner().invoke(app, command, input="").exception, UsageError)
    assert all(holding(lake, payload) for payload in payloads)

    result = json.loads(CliRunner().invoke(app, [*command, "--yes", "--json"]).stdout)
    every_model = {bundle.id for bundle in lake.models.all()}
    assert set(result["models"]) == set(result["models_with_lost_pins"]) == every_model
    assert (result["runs_deleted"], result["sources"]) == (1, [str(phantom_folder / "videos/eye02.mp4")])
    assert [holding(lake, needle) for needle in ("eye02", *payloads)] == [[], [], []]
    assert find_subject(lake, "eye05").models(lake) == []
    with pytest.raises(ErasedError):
        unfinished.finish(lake, lambda run: (run.folder / "checkpoint").write_bytes(b"it went on"))
    assert not unfinished.folder.walk()
    current_rows(lake)
    report = ingest(lake, Location.of(phantom_folder), "phantom", IngestSettings())
    assert (report.erased, report.added, holding(lake, "eye02")) == (["eye02"], [], [])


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


@pytest.mark.parametrize("asked", ["Muster", "S1"])
def test_an_erasure_of_format_1_can_be_done_again(lake, run, ward, asked):
    run()
    remove_videos(lake, "d", ["Muster"])
    optimize(lake, keep_days=0)
    lake.rows.replace(ERASURES, [{"content_hash": video_key("d", "S1"), "erased_at": datetime.now(UTC)}])
    assert holding(lake, "Muster")
    erase_video(lake, asked)
    assert holding(lake, "Muster") == []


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


def test_litter_in_a_tables_folder_stops_nothing(lake, run, ward):
    run()
    for folder in ("videos", "phase_labels", "frames", "frames/_delta_log"):
        (lake.root / folder / "._x.parquet").write_bytes(b"\x00\x05\x16\x07")
    erase_video(lake, "Muster")
    assert (holding(lake, "Muster"), list(lake.frames("d"))) == ([], ["Other"])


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


def test_a_rooms_name_is_free_for_its_next_recording(lake):
    first = Video("live", "room-3", content_hash="first")
    lake.save_videos([first, Video("live", "room-4")])
    erase_video(lake, "room-3")
    assert ([video.video_id for video in lake.videos()], holding(lake, "room-3")) == (["room-4"], [])
    with pytest.raises(ErasedError):
        lake.save_videos([first])
    lake.save_videos([Video("live", "room-3", content_hash="second")])
