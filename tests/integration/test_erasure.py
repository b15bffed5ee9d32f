"""`erase`, judged by what other programs can still find in the lake."""

import json
import shutil
import time
from datetime import UTC, datetime

import numpy as np
import pytest
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from safetensors.numpy import load
from typer.testing import CliRunner

from surglake.ingestion import ingest
from surglake.ingestion.renaming import remove_videos
from surglake.lake import Lake, layout
from surglake.lake.delta import VersionGone
from surglake.storage import Location
from surglake.training.plan import Request, make_plan
from surglake.training.runs import Run
from surglake.upkeep.check import check
from surglake.upkeep.model_removal import remove_model
from surglake.upkeep.optimize import optimize
from surglake.upkeep.subject import find_subject
from surglake_cli.app import app
from surglake_schemas.errors import ErasedError, UsageError
from surglake_schemas.records import Interval, video_key
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import ERASURES, FRAMES, TABLES, VIDEOS, SampleTable
from tests import case_folder, erasing, lake_contents
from tests.erasing import erase_video
from tests.lake_contents import PATIENT, add_history, current_rows, holding
from tests.scored_lake import PHASES, add_model, add_videos, write
from tests.served import copy_of

run, ward = case_folder.run, erasing.ward
hashes_that_are_not_ids = lake_contents.hashes_that_are_not_ids


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_erase_takes_the_video_and_nothing_else_and_changes_no_file(store, lake, request):
    lake = lake if store == "disk" else Lake(request.getfixturevalue("s3_folder"))
    add_history(lake)
    before, server = current_rows(lake, skipping=PATIENT), Lake(lake.root)
    files = {f.location: f for f in lake.root.walk() if f.location.name != "_last_checkpoint"}
    assert len(server.frames("d")) == len(server.labels.read("d")) == 2
    assert any("checkpoint" in path for path in holding(lake, PATIENT))

    assert erase_video(lake, PATIENT).traces == []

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


@pytest.mark.parametrize("asked", ["Muster", "S1"])
def test_an_erasure_of_format_1_can_be_done_again(lake, run, ward, asked):
    run()
    remove_videos(lake, "d", ["Muster"])
    optimize(lake, keep_days=0)
    lake.rows.replace(ERASURES, [{"content_hash": video_key("d", "S1"), "erased_at": datetime.now(UTC)}])
    assert holding(lake, "Muster")
    erase_video(lake, asked)
    assert holding(lake, "Muster") == []


def test_litter_in_a_tables_folder_stops_nothing(lake, run, ward):
    run()
    for folder in ("videos", "phase_labels", "frames", "frames/_delta_log"):
        (lake.root / folder / "._x.parquet").write_bytes(b"\x00\x05\x16\x07")
    erase_video(lake, "Muster")
    assert (holding(lake, "Muster"), list(lake.frames("d"))) == ([], ["Other"])


def test_what_a_footage_judge_keeps_is_covered(phantom_lake, tmp_path):
    lake = copy_of(phantom_lake, tmp_path)
    model = lake.models.get("phases")
    [mean] = [array for name, array in load(model.read_weights()).items() if name.endswith("judge.mean")]
    videos = lake.arrays("phantom")
    learnt_from = [
        video.video_id
        for video in lake.videos()
        if model.id in find_subject(lake, video.video_id).models(lake)
    ]
    # The judge is made of the videos for which `erase` names its model, and of no other.
    features = np.concatenate([videos[video_id].features for video_id in learnt_from])[:, : len(mean)]
    assert 0 < len(learnt_from) < len(videos)
    assert (features / np.linalg.norm(features, axis=1, keepdims=True)).mean(0) == pytest.approx(
        mean, abs=1e-5
    )

    vectors = videos[learnt_from[0]].features[::10, : len(mean)]
    samples = [
        v.tobytes()[:32] for v in (*vectors, *(vectors / np.linalg.norm(vectors, axis=1, keepdims=True)))
    ]
    assert model.id in erase_video(lake, learnt_from[0]).receipt.models
    assert holding(lake, *samples) == [] and holding(lake, mean.tobytes())
    remove_model(lake, model.id, force=True)
    assert holding(lake, mean.tobytes()) == []


def test_every_table_and_folder_falls_under_erasure(lake):
    """A new one must either be erased with its video, or be listed here as naming none."""
    others = {name for name, table in TABLES.items() if not table.is_about_videos}
    assert others == {
        *("datasets", "models", "model_events", "trials", "erasures", "receipts", "tokens", "access_log")
    }
    assert {value for name, value in vars(layout).items() if name.isupper()} == {
        *("bundles", "tensorboard", "phantom", "runs", "reports", "analyses", "recordings", "patches")
    }
    add_videos(lake, {"other": "test", PATIENT: "test"}, length=2)
    for table in TABLES.values():
        if isinstance(table, SampleTable) and table is not FRAMES:
            lake.samples.commit(table, [write(lake, table, "d", PATIENT, "x", "imported", [0])])
        elif table.is_about_videos and table not in (VIDEOS, FRAMES):
            row = dict.fromkeys(table.keys, "x") | {
                "dataset": "d",
                "video_id": PATIENT,
                "content_hash": "hash-1",
            }
            lake.rows.replace(table, [{name: row[name] for name in row if name in table.schema.names}])
    (lake.root / f"patches/{video_key('d', PATIENT)}/{'0' * 20}/{'0' * 20}/0-1.npz").write_bytes(
        b"their pixels"
    )
    assert erase_video(lake, PATIENT).traces == holding(lake, PATIENT, b"their pixels") == []
    assert {path.partition("/")[0] for path in holding(lake, "hash-1")} == {"erasures"}
