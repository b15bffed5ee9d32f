import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from deltalake import DeltaTable
from hypothesis import given
from hypothesis import strategies as st

from surglake.lake import Lake
from surglake.lake.labels import LabelConflict
from surglake.lake.samples import matrix
from surglake.status import lake_status
from surglake_cli.advice import next_command
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import Manifest, Quantized
from surglake_schemas.records import Interval, Labels, Video
from surglake_schemas.tables import DATASETS, FEATURES, FRAMES, LABEL_HISTORY, VIDEOS

ODD_NAMES = ["plain", "Zoë's case 1", 'a/b=c%20"d"', "=1+1", "007"]


def write_frames(lake, video_id, count, fingerprint="f", start=0):
    indices = list(range(start, start + count))
    columns = {
        "frame_index": indices,
        "time_s": [float(i) for i in indices],
        "jpeg": [b"%d" % i for i in indices],
    }
    return lake.samples.slot(FRAMES, "d", video_id, fingerprint).write([columns])


@pytest.mark.parametrize("folder", ["lake", "my lake é #1"])
def test_other_engines_read_tables_whatever_the_names(tmp_path, folder):
    lake = Lake(tmp_path / folder)
    lake.samples.commit(FRAMES, [write_frames(lake, name, 3) for name in ODD_NAMES])
    lake.save_videos([Video("d", name, fingerprint="f", metadata={"surgeon": name}) for name in ODD_NAMES])

    assert sorted(Lake(lake.root).frames("d")) == sorted(ODD_NAMES)
    for name in ODD_NAMES:
        assert lake.sql("select count(*) n from frames where video_id = ?", [name]).to_pylist() == [{"n": 3}]
    if folder == "lake":
        for table, rows in (("frames", 3), ("videos", 1)):
            path = str(lake.root / table)
            assert sorted(
                DeltaTable(path).to_pyarrow_table(engine="datafusion")["video_id"].to_pylist()
            ) == sorted(ODD_NAMES * rows)
            assert sorted(pl.read_delta(path)["video_id"]) == sorted(ODD_NAMES * rows)


def test_a_commit_replaces_one_video_and_keeps_the_old_version(lake):
    lake.samples.commit(FRAMES, [write_frames(lake, "a", 3), write_frames(lake, "b", 2)])
    before = lake.table_versions(FRAMES)
    lake.samples.commit(FRAMES, [write_frames(lake, "a", 5, "new")])

    query = "select video_id, count(*) n from frames group by 1 order by 1"
    assert lake.sql(query)["n"].to_pylist() == [5, 2]
    assert lake.sql(query, versions=before)["n"].to_pylist() == [3, 2]


def test_frames_count_only_once_the_videos_row_agrees(lake):
    lake.save_videos([Video("d", "a", fingerprint="old")])
    lake.samples.commit(FRAMES, [write_frames(lake, "a", 3, "new")])
    assert lake.frames("d") == {}
    lake.save_videos([Video("d", "a", fingerprint="new")])
    assert len(pickle.loads(pickle.dumps(lake)).frames("d")["a"]) == 3


@pytest.fixture(scope="module")
def two_files(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("lake"))
    lake.samples.commit(FRAMES, [write_frames(lake, "a", 19, start=21), write_frames(lake, "a", 21)])
    return lake.samples.index(FRAMES, "d")["a"]


@given(st.integers(0, 45), st.integers(0, 45), st.integers(1, 20))
def test_batches_equal_a_slice(two_files, start, stop, rows):
    batches = list(two_files.batches(["frame_index"], rows, start, stop))
    assert [i for batch in batches for i in batch["frame_index"].to_pylist()] == list(range(40))[start:stop]
    assert all(len(batch) == rows for batch in batches[:-1])


def test_vectors_round_trip(lake):
    vectors = np.random.default_rng(0).normal(size=(1500, 5)).astype(np.float32)
    slot = lake.samples.slot(FEATURES, "d", "a", "f", "m@1")
    columns = {"frame_index": np.arange(1500), "time_s": np.arange(1500.0), "vector": vectors}
    lake.samples.commit(FEATURES, [slot.write([columns])])
    assert np.array_equal(matrix(lake.samples.index(FEATURES, "d", "m@1")["a"].read()["vector"]), vectors)


def test_a_failed_write_leaves_no_file(lake):
    def batches():
        yield {"frame_index": [0], "time_s": [0.0], "jpeg": [b"x"]}
        raise OSError("cut short")

    with pytest.raises(OSError, match="cut short"):
        lake.samples.slot(FRAMES, "d", "a", "f").write(batches())
    assert lake.root.walk() == []


def test_concurrent_writers_neither_lose_nor_double_rows(tmp_path):
    script = """
import sys
from surglake.lake import Lake
from surglake_schemas.records import Video
from surglake_schemas.tables import FRAMES
lake = Lake(sys.argv[1])
print(flush=True), input()
for name in ["both-1", "both-2", sys.argv[2], "both-3"]:
    rows = {"frame_index": [0], "time_s": [0.0], "jpeg": [b""]}
    file = lake.samples.slot(FRAMES, "d", name, "f").write([rows])
    lake.samples.commit(FRAMES, [file])
    lake.save_videos([Video("d", name)])
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [
        subprocess.Popen([sys.executable, "-c", script, tmp_path, f"own-{n}"], **pipes) for n in range(4)
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 4
    expected = ["both-1", "both-2", "both-3", "own-0", "own-1", "own-2", "own-3"]
    for table in ("frames", "videos"):
        assert (
            Lake(tmp_path).sql(f"select video_id from {table} order by 1")["video_id"].to_pylist() == expected
        )


def test_paths_and_metadata_stay_out_of_the_log(lake):
    lake.save_videos([Video("d", "a", source="/ward/Jane Roe.mp4", metadata={"surgeon": "Poe"})])
    log = b"".join(file.location.read_bytes() for file in (lake.log(VIDEOS).location / "_delta_log").walk())
    assert b"Roe" not in log and b"Poe" not in log


def test_a_correction_is_versioned_guarded_and_outlives_ingest(lake):
    from_file = {"a": Labels(phases=(Interval(0, 10, "cut"),))}
    lake.labels.ingest("d", from_file)
    lake.labels.ingest("d", from_file)
    assert lake.labels.version("d", "a") == 1

    edit = [Interval(0, 4, "cut"), Interval(4, 10, "sew", "model")]
    assert lake.labels.correct("d", "a", edit, "first", base_version=1) == 2
    with pytest.raises(LabelConflict, match="by first"):
        lake.labels.correct("d", "a", edit[:1], "second", base_version=1)

    assert lake.labels.ingest("d", {"a": Labels(phases=(Interval(0, 9, "cut"),))}) == ["a"]
    assert lake.labels.read("d")["a"].phases == (Interval(0, 4, "cut", "person"), edit[1])
    history = lake.rows.read(LABEL_HISTORY).select(["name", "end_s", "label_version"]).to_pylist()
    assert history == [{"name": "cut", "end_s": 10, "label_version": 1}]


def test_models_move_between_lakes_with_their_parents(lake, tmp_path):
    def manifest(name, kind, fingerprint, **more):
        return Manifest(name=name, kind=kind, dataset="d", settings={}, fingerprint=fingerprint, **more)

    lake.models.register(manifest("eyes", "backbone", "1"), b"old")
    lake.models.register(manifest("eyes", "backbone", "2"), b"new")
    assert lake.models.register(manifest("eyes", "backbone", "2"), b"again").id == "eyes@2"
    child = manifest("phases", "tcn", "3", parents={"backbone": "eyes@2"}, inputs={"features": "eyes@2"})
    lake.models.register(child, b"tcn").export(lake.root.parent / "exported")

    other = Lake(tmp_path / "other")
    for _ in range(2):
        imported = other.models.registered(str(tmp_path / "exported"))
    assert (imported.id, imported.manifest.inputs) == ("phases@1", {"features": "eyes@1"})
    assert imported.parents["backbone"].read_weights() == b"new"
    with pytest.raises(UsageError, match="already names a backbone"):
        lake.models.check_name("eyes", "tcn")


def test_views_work_on_an_empty_lake_and_reading_creates_nothing(lake):
    for name in lake.sql("show tables")["name"].to_pylist():
        assert len(lake.sql(f"from {name}")) == 0
    assert not lake.root.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="Counts threads in /proc")
def test_small_tables_are_read_without_arrows_threads(lake):
    """One that still held Python's bytes when the interpreter ended would abort the process."""
    lake.save_videos([Video("d", "a")])
    script = """
import os, sys
from surglake.lake.rows import read_parquet
from surglake.storage import Location
before = len(os.listdir("/proc/self/task"))
assert len(read_parquet(Location.of(sys.argv[1]))) == 1
print(len(os.listdir("/proc/self/task")) - before)
"""
    [file] = lake.log(VIDEOS).files()
    path = (lake.log(VIDEOS).location / file.path).path
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).strip() == "0"


def test_columns_of_one_name_both_survive_a_query(lake):
    assert lake.sql("SELECT 1 AS a, 2 AS a, 3 AS a_1").to_pylist() == [{"a": 1, "a_2": 2, "a_1": 3}]


def test_a_mistyped_table_gets_our_names_and_not_duckdbs(lake):
    with pytest.raises(UsageError, match=r"video does not exist!\s+Tables and views: datasets, videos"):
        lake.sql("FROM video")


def test_an_int8_copy_is_stale_once_its_original_has_a_new_version(lake):
    def register(name, fingerprint, **more):
        manifest = Manifest(name=name, kind="tcn", dataset="d", settings={}, fingerprint=fingerprint, **more)
        lake.models.register(manifest, b"")

    lake.rows.replace(DATASETS, [{"dataset": "d", "layout": "plain", "phases": []}])
    register("fast", "1", quantized=Quantized(source="m@1", videos=1, accuracy_before=1, accuracy_after=1))
    assert next_command(lake, lake_status(lake)) == ["serve"]
    register("m", "2", inputs={"tool_labels": ""})
    assert next_command(lake, lake_status(lake)) == ["serve"]
    register("m", "3", inputs={"tool_labels": ""})
    assert next_command(lake, lake_status(lake)) == ["quantize", "m", "--name", "fast"]
