"""`erase` and `optimize`, judged by what other programs can still find in the lake."""

import io
import json
import shutil
from contextlib import suppress

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from typer.testing import CliRunner

from surglake.ingestion import ingest
from surglake.lake import Lake, rows
from surglake.reporting.report import save_report
from surglake.scoring import score_model
from surglake.storage import Location
from surglake.training.plan import Request, make_plan
from surglake.training.runs import Run
from surglake.upkeep.erasure import erase
from surglake.upkeep.optimize import optimize
from surglake.upkeep.subject import find_subject
from surglake_cli.app import app
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Interval, Video, video_key
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FAILURES, FRAMES, PHASE_LABELS, TABLES, VIDEOS
from tests.numbered_videos import write_video
from tests.scored_lake import PHASES, add_model, add_videos, switching_at, write

PATIENT = "Müller-1961"


def holding(lake, needle):
    """The files with these bytes in them, compressed or not."""
    found = []
    for file in lake.root.walk():
        content = file.location.read_bytes()
        with suppress(pa.ArrowInvalid):
            uncompressed = io.BytesIO()
            pq.write_table(pq.read_table(pa.BufferReader(content)), uncompressed, compression="none")
            content += uncompressed.getvalue()
        spellings = [needle] if isinstance(needle, bytes) else [needle.encode(), json.dumps(needle).encode()]
        if any(spelling in content for spelling in spellings):
            found.append(file.location.uri.removeprefix(f"{lake.root}/"))
    return found


def every_version(lake, skipping=""):
    """As plain delta-rs reads them, with the row counts in the log and Polars as second opinions."""
    settings, found = {} if lake.root.is_local else lake.root.bucket.delta_options(), {}
    options = {name: value for name, value in settings.items() if name.startswith("aws_")} or None
    for name, latest in lake.table_versions(*TABLES.values()).items():
        for version in range(latest + 1):
            delta = DeltaTable((lake.root / name).url, version=version, storage_options=options)
            content = pa.table(delta.scan().read_all()).cast(TABLES[name].schema).to_pylist()
            assert delta.count() == len(content)
            if version == latest:
                assert pl.read_delta((lake.root / name).url, storage_options=options).height == len(content)
            found[name, version] = sorted(repr(row) for row in content if row.get("video_id") != skipping)
    return found


def add_history(lake):
    """Enough commits for checkpoints, and the patient in every kind of place."""
    add_videos(lake, {"other": "test", PATIENT: "test"}, length=60)
    add_model(lake, "m", {video: switching_at(20, 40) for video in ("other", PATIENT)})
    save_report(lake, score_model(lake, "m"))
    for version in range(1, 21):
        lake.labels.correct("d", PATIENT, [Interval(0, version, PHASES[0])], "someone", version)
        frames = write(lake, FRAMES, "d", PATIENT, PATIENT, None, [0], jpeg=[b"their pixels"])
        lake.samples.commit(FRAMES, [frames])
    write(lake, FRAMES, "d", PATIENT, "never committed", None, [0], jpeg=[b"their pixels"])
    lake.rows.replace(FAILURES, [{"dataset": "d", "video_id": PATIENT, "step": "s", "source": "x"}])
    (lake.root / "videos/half.parquet.1.part").write_bytes(PATIENT.encode())
    for upload, digest in (("theirs", "hash-1"), ("another", "hash-0")):
        (lake.root / f"analyses/{upload}/analysis.json").write_bytes(
            json.dumps({"content_hash": digest}).encode()
        )
    (lake.root / "analyses/theirs/video").write_bytes(b"their pixels")


@pytest.fixture
def history(lake):
    add_history(lake)
    return lake


@pytest.fixture(autouse=True)
def hashes_that_are_not_ids(monkeypatch):
    def video(dataset, video_id, **values):
        return Video(dataset, video_id, **values | {"content_hash": f"hash-{int(video_id == PATIENT)}"})

    monkeypatch.setattr("tests.scored_lake.Video", video)


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_erase_takes_the_video_from_every_version_and_nothing_else(store, lake, request):
    lake = lake if store == "disk" else Lake(request.getfixturevalue("s3_folder"))
    add_history(lake)
    before, server = every_version(lake, skipping=PATIENT), Lake(lake.root)
    assert len(server.frames("d")) == len(server.labels.read("d")) == 2
    assert any("checkpoint" in path for path in holding(lake, PATIENT))

    erase(Lake(lake.root), find_subject(lake, PATIENT))

    assert holding(lake, PATIENT) == holding(lake, b"their pixels") == []
    after = every_version(lake)
    assert {key: after[key] for key in before} == before
    assert [file.location.parent.name for file in (lake.root / "analyses").walk()] == ["another"]
    # A process that had the tables open all along goes on reading and writing them.
    assert list(server.samples.index(FRAMES, "d")) == list(server.labels.read("d")) == ["other"]
    for version in range(1, 21):
        server.labels.correct("d", "other", [Interval(0, version, PHASES[0])], "someone", version)
        server.samples.commit(FRAMES, [write(lake, FRAMES, "d", "other", "other", None, [0], jpeg=[b""])])
    assert holding(lake, PATIENT) == []
    assert len(Lake(lake.root).sql("FROM phase_labels", versions={"phase_labels": 1})) == 3


@pytest.mark.parametrize("writes", [1, 4, 9, 30, 75])
def test_a_broken_erasure_leaves_the_lake_readable_and_a_rerun_finishes_it(history, monkeypatch, writes):
    left, write_bytes = iter(range(writes)), Location.write_bytes

    def failing(location, data):
        if next(left, None) is None:
            raise KeyboardInterrupt
        write_bytes(location, data)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Location, "write_bytes", failing)
        erase(history, find_subject(history, PATIENT))
    lake = Lake(history.root)
    assert len(lake.sql("FROM phase_labels WHERE video_id = 'other'", versions={"phase_labels": 5})) == 3
    erase(lake, find_subject(lake, PATIENT))
    assert holding(lake, PATIENT) == []
    every_version(lake)


def test_a_bucket_keeps_no_old_object_or_unfinished_upload(seaweed, s3_folder):
    lake, bucket = Lake("s3://versioned/lake"), {"Bucket": "versioned"}
    seaweed.client.create_bucket(**bucket)
    seaweed.client.put_bucket_versioning(**bucket, VersioningConfiguration={"Status": "Enabled"})
    add_videos(lake, {"other": "test", PATIENT: "test"}, length=2)
    seaweed.client.create_multipart_upload(
        **bucket, Key=f"lake/frames/{video_key('d', PATIENT)}/killed.parquet"
    )
    erase(lake, find_subject(lake, PATIENT))
    versions = seaweed.client.list_object_versions(**bucket)["Versions"]
    assert all(version["IsLatest"] or "_probe" in version["Key"] for version in versions)
    assert list(lake.frames("d")) == ["other"]
    assert holding(lake, PATIENT) == []
    assert not seaweed.client.list_multipart_uploads(**bucket, Prefix=lake.root.prefix).get("Uploads")


def test_erase_names_the_models_and_ingest_does_not_bring_the_video_back(
    phantom_lake, phantom_folder, tmp_path
):
    lake = Lake(shutil.copytree(phantom_lake.root.path, tmp_path / "copy"))
    Run.of(lake, make_plan(lake, Request("tcn", "phantom", "unfinished", "tiny"))).work(until_epoch=1)
    payloads = [
        lake.sql(f"SELECT {column} FROM {table} WHERE video_id = 'eye02' AND frame_index = 30")[0][0].as_py()
        for table, column in (("frames", "jpeg"), ("masks", "png"))
    ]
    command = ["erase", "eye02", "--lake", lake.root.uri]
    assert CliRunner().invoke(app, command, input="n\n").exit_code == 1
    assert isinstance(CliRunner().invoke(app, command, input="").exception, UsageError)
    assert all(holding(lake, payload) for payload in payloads)

    result = json.loads(CliRunner().invoke(app, [*command, "--yes", "--json"]).stdout)
    assert set(result["models"]) == {bundle.id for bundle in lake.models.all()}
    assert (result["runs_deleted"], result["sources"]) == (1, [str(phantom_folder / "videos/eye02.mp4")])
    assert [holding(lake, needle) for needle in ("eye02", *payloads)] == [[], [], []]
    assert find_subject(lake, "eye05").models(lake) == []
    every_version(lake)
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

    erase(lake, find_subject(lake, "new-name"))
    assert [holding(lake, needle) for needle in (jpeg, "old-name", "new-name", "study-1")] == [[]] * 4
    assert lake.sql("SELECT video_id FROM frames WHERE jpeg NOT NULL")[0].to_pylist() == ["mixed-up-1"] * 2
    with pytest.raises(UsageError, match="no video 'new-name'"):
        find_subject(lake, "new-name", "ward")


@pytest.mark.parametrize("left", [["a"], []])
def test_labels_that_outlive_the_file_do_not_bring_the_video_back(lake, tmp_path, left):
    videos = {name: write_video(tmp_path / f"d/{name}.mp4", 10, first=len(name)) for name in ("a", "gone-1")}
    (tmp_path / "d/labels.csv").write_text("video,start,end,phase\na,0,2,Open\ngone-1,0,2,Open\n")
    ingest(lake, Location.of(tmp_path / "d"), None, IngestSettings())
    erase(lake, find_subject(lake, "gone-1"))
    for name in videos.keys() - left:
        videos[name].unlink()
    ingest(lake, Location.of(tmp_path / "d"), None, IngestSettings())
    assert holding(lake, "gone-1") == []


def test_a_recorded_stream_has_no_dataset_and_no_hash(lake):
    lake.save_videos([Video("live", "room-3"), Video("live", "room-4")])
    erase(lake, find_subject(lake, "room-3", "live"))
    assert ([video.video_id for video in lake.videos()], holding(lake, "room-3")) == (["room-4"], [])


def test_optimize_clears_orphans_and_keeps_pinned_versions(history, monkeypatch):
    lake = history
    monkeypatch.setattr(rows, "_FULL_FILE_BYTES", 0)
    for name in "abc":
        lake.save_videos([Video("d", name)])
    add_model(lake, "pinning", {}, table_versions={"phase_labels": 5, "frames": 3})
    (lake.root / "bundles/killed/weights.safetensors").write_bytes(b"1")
    before = every_version(lake)

    assert [(t.folder, t.merged, t.orphans) for t in optimize(lake)] == [("videos", 3, 0), ("models", 1, 0)]
    assert len(lake.log(VIDEOS).files()) == 1
    counted = optimize(lake, orphan_age_s=0, dry_run=True)
    assert optimize(lake, orphan_age_s=0) == counted
    assert {t.folder: t.orphans for t in counted} == {"videos": 1, "frames": 1, "bundles": 1}
    after = every_version(lake)
    assert {key: after[key] for key in before} == before
    assert optimize(lake, keep_days=1) == []

    assert {t.folder: t.superseded for t in optimize(lake, keep_days=0)}["frames"] == 19
    for table, version in ((PHASE_LABELS, 5), (FRAMES, 3), (FRAMES, lake.log(FRAMES).version())):
        kept = Lake(lake.root).sql(f"FROM {table.name}", versions={table.name: version})
        assert len(kept) == len(before[table.name, version])
    with pytest.raises(UsageError, match="Version 4 of frames is gone"):
        lake.sql("FROM frames", versions={"frames": 4})
