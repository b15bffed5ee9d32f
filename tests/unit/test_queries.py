"""docs/queries.md, and the `sql` command."""

import csv
import json
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from surglake.lake import Lake
from surglake_cli.app import app
from surglake_schemas.records import Interval

PAGE = (Path(__file__).parents[2] / "docs/queries.md").read_text().replace("demo@1", "phases@1")
QUERIES = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)


def sql(lake, *words):
    result = CliRunner().invoke(app, ["sql", *map(str, words), "--lake", lake.root.uri, "--json"])
    assert result.exit_code == 0, result.exception
    return json.loads(result.stdout)


@pytest.fixture
def lake(phantom_lake, tmp_path):
    return Lake(shutil.copytree(phantom_lake.root.path, tmp_path / "lake"))


@pytest.mark.parametrize("query", QUERIES, ids=range(len(QUERIES)))
def test_each_documented_query_finds_rows(phantom_lake, spotting_lake, query):
    assert sql(spotting_lake if re.search("tool_usage|predicted_tools", query) else phantom_lake, query)


def test_polars_reads_a_table(lake, monkeypatch):
    monkeypatch.chdir(lake.root.parent.path)
    exec(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[-1], names := {})
    assert names["predictions"].height == 2 * len(lake.frames("phantom")["eye05"])


def test_a_prediction_leads_to_the_labels_that_its_model_learned_from(lake):
    trace = {row["kind"]: row for row in sql(lake, QUERIES[-1])}
    assert trace.keys() == {"tcn", "backbone"}
    assert json.loads(trace["tcn"]["settings"]) == lake.models.get("phases").manifest.settings

    query = "SELECT phase, start_s FROM phase_labels WHERE video_id = 'eye01' ORDER BY start_s"
    learned = sql(lake, query)
    lake.labels.correct("phantom", "eye01", [Interval(0, 5, learned[-1]["phase"])], "someone", 1)
    pinned = f"phase_labels={trace['tcn']['table_versions']['phase_labels']}"
    assert sql(lake, query, "--as-of", "phases") == sql(lake, query, "--version", pinned) == learned
    assert len(sql(lake, query)) == 1


def test_a_query_reads_neither_other_videos_nor_other_columns(lake):
    frames = lake.frames("phantom")
    for video_id, stored in frames.items():
        for path in (Path((lake.root / "frames" / file.path).path) for file in stored.files):
            groups, content = pq.read_metadata(path), bytearray(path.read_bytes())
            for group in map(groups.row_group, range(groups.num_row_groups)):
                jpegs = group.column(groups.schema.names.index("jpeg"))
                content[jpegs.data_page_offset : jpegs.data_page_offset + 64] = b"\xff" * 64
            path.write_bytes(content if video_id == "eye05" else b"")
    query = "SELECT max(frame_index) + 1 AS n FROM frames WHERE video_id = 'eye05'"
    assert sql(lake, query) == [{"n": len(frames["eye05"])}]


def test_exports_hold_the_rows(phantom_lake, tmp_path):
    query = "SELECT video_id, split FROM videos ORDER BY video_id"
    for name in ("rows.csv", "rows.parquet"):
        sql(phantom_lake, query, "--out", tmp_path / name)
    from_csv = list(csv.DictReader((tmp_path / "rows.csv").read_text("utf-8-sig").splitlines()))
    assert from_csv == pq.read_table(tmp_path / "rows.parquet").to_pylist() == sql(phantom_lake, query)
