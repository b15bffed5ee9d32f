"""The folder `cases`, beside the real test data: inputs as people bring them, with their answers."""

import json

import pytest
from typer.testing import CliRunner

from surglake.lake import Lake
from surglake_cli.app import app

REFUSED = {
    "frame-numbers-at-the-tools-rate": "--source-fps 24",
    "sheet-one-dot-for-a-colon": "line 4: '21.40' stands among times like '0:00'",
    "sheet-starts-in-minutes": "start_min",
    "sheet-time-of-day": "clock_at_start",
    "sheet-two-annotators": "--set only_rows.annotator=A",
}


@pytest.mark.acceptance
def test_each_case_gives_its_labels_or_says_why_not(test_data, tmp_path):
    cases = sorted(path.parent for path in (test_data.parent / "cases").glob("*/expected.json"))
    if not cases:
        pytest.skip("There is no folder `cases` beside SURGLAKE_TEST_DATA")
    for case in cases:
        expected, lake = json.loads((case / "expected.json").read_text()), tmp_path / case.name
        arguments = ["ingest", str(case / "input"), *expected["options"], "--dataset=d", f"--lake={lake}"]
        report = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
        labels = {
            video_id: [[pytest.approx(i.start_s), pytest.approx(i.end_s), i.name] for i in found.phases]
            for video_id, found in Lake(lake).labels.read("d").items()
        }
        if case.name in REFUSED:
            assert expected["may_refuse"] and report["failed"] and not labels, case.name
            assert all(REFUSED[case.name] in why for why in report["failed"].values()), case.name
        else:
            assert (labels, report["failed"]) == (expected["labels"], {}), case.name
