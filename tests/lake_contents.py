"""What other programs can find in a lake, and a lake with one patient all over its history."""

import io
import json
from contextlib import suppress

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from surglake.reporting.report import save_report
from surglake.scoring import score_model
from surglake_schemas.records import Interval, Video
from surglake_schemas.tables import FAILURES, FRAMES, TABLES
from tests.scored_lake import PHASES, add_model, add_videos, switching_at, write

PATIENT = "Müller-1961"


def holding(lake, *needles):
    """The files with any of these in their names or their bytes, compressed or not."""
    texts = [spelling for n in needles if isinstance(n, str) for spelling in (n, json.dumps(n)[1:-1])]
    spellings = [*(n for n in needles if isinstance(n, bytes)), *(text.encode() for text in texts)]
    found = []
    for file in lake.root.walk():
        content = file.location.read_bytes()
        with suppress(pa.ArrowInvalid):
            uncompressed = io.BytesIO()
            pq.write_table(pq.read_table(pa.BufferReader(content)), uncompressed, compression="none")
            content += uncompressed.getvalue()
        path = file.location.uri.removeprefix(f"{lake.root}/")
        if any(spelling in content or spelling in path.encode() for spelling in spellings):
            found.append(path)
    return found


def rows_at(lake, name, version, skipping=""):
    """As plain delta-rs reads them, with the row count in the log as a second opinion."""
    delta = DeltaTable((lake.root / name).url, version=version, storage_options=_options(lake))
    content = pa.table(delta.scan().read_all()).cast(TABLES[name].schema).to_pylist()
    assert delta.count() == len(content)
    return sorted(repr(row) for row in content if row.get("video_id") != skipping)


def current_rows(lake, skipping=""):
    """By table. Polars must count as many."""
    found = {}
    for name, latest in lake.table_versions(*TABLES.values()).items():
        height = pl.read_delta((lake.root / name).url, storage_options=_options(lake)).height
        assert height == len(rows_at(lake, name, latest))
        found[name] = rows_at(lake, name, latest, skipping)
    return {name: rows for name, rows in found.items() if name != "erasures"}


def every_version(lake):
    versions = lake.table_versions(*TABLES.values()).items()
    return {(name, v): rows_at(lake, name, v) for name, latest in versions for v in range(latest + 1)}


def _options(lake):
    settings = {} if lake.root.is_local else lake.root.bucket.delta_options()
    return {name: value for name, value in settings.items() if name.startswith("aws_")} or None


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


@pytest.fixture(autouse=True)
def hashes_that_are_not_ids(monkeypatch):
    def video(dataset, video_id, **values):
        return Video(dataset, video_id, **values | {"content_hash": f"hash-{int(video_id == PATIENT)}"})

    monkeypatch.setattr("tests.scored_lake.Video", video)
