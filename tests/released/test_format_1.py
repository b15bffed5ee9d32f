"""A synthetic lake and exported models that the first release wrote (see `write_format_1.py`)."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from surglake import Lake, load_model
from surglake.bundle import Bundle
from surglake.extraction.predictions import extract_predictions
from surglake.ingestion import ingest
from surglake.lake.delta import Log
from surglake.lake.rows import Rows
from surglake.lake.samples import Samples
from surglake.scoring import score_model
from surglake.status import lake_status
from surglake.storage import Location
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake.upkeep.check import check
from surglake.upkeep.erasure import erase
from surglake.upkeep.subject import find_subject
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FRAMES, VIDEOS
from tests.lake_contents import holding

MODELS = {"phases": "phases@2", "graph": "graph@1"}


@pytest.fixture
def expected(home):
    return json.loads((home / "expected.json").read_text())


def rounded(rows):
    """Sums depend on the order in which threads finish."""
    return sorted(repr([round(v, 6) if isinstance(v, float) else v for v in row.values()]) for row in rows)


def assert_same_rows(home, lake, but=()):
    for file in (home / "rows").iterdir():
        if file.stem not in but:
            then = pq.read_table(file)
            now = lake.sql(f"SELECT {', '.join(then.column_names)} FROM {file.stem}")
            assert rounded(now.to_pylist()) == rounded(then.to_pylist()), file.stem


def test_it_gives_the_same_rows_and_scores_and_nothing_is_stale(home, released, expected):
    assert_same_rows(home, released)
    status = lake_status(released)
    assert not [model for model in status.models if model.stale] and not check(released)
    assert not [table for table in status.tables if table.stale or table.missing]
    assert {name: released.models.get(f"{name}@live").id for name in MODELS} == MODELS
    assert len(released.sql("FROM videos", versions=released.models.pins()["phases@2"])) == 7
    for name in MODELS:
        summary = score_model(released, name).summary
        assert {key: summary[key] for key in expected["scores"][name]} == pytest.approx(
            expected["scores"][name]
        )


@pytest.mark.parametrize("name", MODELS)
def test_its_models_give_the_same_answers(home, released, expected, name):
    other = Lake(home / "other")
    imported = other.models.add(Bundle.open(Location.of(home / "exported" / name)))
    released.models.get(name).export(Location.of(home / "again"))
    for model in (
        load_model(home / "exported" / name),
        load_model(home / "again"),
        load_model(name, lake=released),
        load_model(imported.id, lake=other),
    ):
        timeline = model.predict(home / "phantom/videos/eye07.mp4")
        assert timeline.names == expected["answers"][name]["phases"]
        assert np.allclose(timeline.probabilities, expected["answers"][name]["probabilities"], atol=0.01)


def test_jobs_find_their_work_done(home, released):
    report = ingest(released, Location.of(home / "phantom"), "phantom", IngestSettings())
    assert (report.ok, report.added, report.erased, report.frames_written) == (True, [], ["eye08"], 0)
    assert released.labels.corrected("phantom") == {"eye01"}
    as_released = Request(
        "tcn", "phantom", "phases", "tiny", {"judge_footage": False, "remaining_time": False}
    )
    assert train(released, make_plan(released, as_released)).id == "phases@2"
    model = released.models.get("phases")
    assert not extract_predictions(released, "phantom", model, list(released.frames("phantom"))).computed
    assert_same_rows(home, released, but=["videos"])
    assert pl.read_delta(released.log(VIDEOS).location.url)["source_key"].null_count() == 0


def test_it_takes_corrections_and_erasures(released):
    released.labels.correct("phantom", "eye01", [Interval(0, 5, "Idle")], "another", base_version=2)
    assert [version.number for version in released.labels.history("phantom", "eye01")] == [0, 1, 2, 3]
    erase(released, find_subject(released, "eye01"))
    assert (holding(released, "eye01"), len(released.frames("phantom")), check(released)) == ([], 6, [])


def test_any_table_can_gain_a_column_which_an_earlier_release_then_refuses(released):
    def grown(table):
        return replace(table, schema=table.schema.append(pa.field("note", pa.string())))

    videos, frames = grown(VIDEOS), grown(FRAMES)
    logs = {table.name: Log(released.root, table) for table in (videos, frames)}
    rows = Rows(lambda table: logs[table.name], lambda _: None)
    samples = Samples(released.root, lambda table: logs[table.name], lambda _: None)
    old = samples.index(frames, "phantom")["eye01"]
    assert set(old.read(["note", "time_s"])["note"].to_pylist()) == {None}

    rows.replace(videos, [{"dataset": "phantom", "video_id": "new", "note": "hello"}])
    slot = samples.slot(frames, "phantom", "new", "f")
    samples.commit(frames, [slot.write([{"frame_index": [0], "time_s": [0.0], "note": ["hello"]}])])
    for table in (videos, frames):
        assert set(pl.read_delta(logs[table.name].location.url)["note"]) == {None, "hello"}
        with pytest.raises(SurglakeError, match="by a newer surglake"):
            released.sql(f"FROM {table.name}")
