"""Anyone's prediction files against a lake's labels, alone and beside its models."""

import csv
import json

import pytest
from typer.testing import CliRunner

import surglake
from surglake.upkeep.phase_names import rename_phase
from surglake_cli.app import app
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import Interval
from surglake_schemas.tables import METRICS
from tests.scored_lake import add_model, add_videos, switching_at

PHASES = ["Open", "Work", "Close"]


@pytest.fixture
def scored(lake, monkeypatch):
    """Three phases of 20 s at 25 fps. The model `m` is 6 s late once in each test video."""
    truth = [Interval(20 * n, 20 * n + 20, name) for n, name in enumerate(PHASES)]
    add_videos(lake, {"a": "test", "b": "test", "c": "train"}, phases=PHASES, truth=truth)
    add_model(lake, "m", dict.fromkeys("ab", switching_at(26, 40)), phases=PHASES)
    monkeypatch.setattr(  # The model has predictions, and no weights to check them with.
        "surglake_jobs.evaluate.predict_dataset", lambda *_: type("Done", (), {"failed": {}})
    )
    return lake


def files(folder, by_frame=False, **late_s):
    folder.mkdir()
    for video, late in late_s.items():
        rows = [(25 * s if by_frame else s, PHASES[n]) for s, n in enumerate(switching_at(20 + late, 40))]
        with (folder / f"{video}.csv").open("w") as file:
            csv.writer(file).writerows([("frame" if by_frame else "time_s", "phase"), *rows])
    return folder


@pytest.mark.parametrize("by_frame", [False, True])
def test_files_are_scored_on_the_split(scored, tmp_path, by_frame):
    theirs = files(tmp_path / "theirs", by_frame, a=3, b=12, c=0)
    report = surglake.evaluate(predictions=theirs, lake=scored)
    assert {v: row["accuracy"] for v, row in report.per_video.items()} == pytest.approx({"a": 0.95, "b": 0.8})
    assert report.warnings == ["The files also predict c, outside split test."]
    assert surglake.evaluate(predictions=theirs, lake=scored, split="train").summary["accuracy"] == 1


def test_files_are_paired_with_a_model_and_leave_no_scores_in_the_lake(scored, tmp_path):
    theirs = files(tmp_path / "theirs", a=3, b=12)
    words = ["evaluate", "m", f"--predictions={theirs}", f"--lake={scored.root}", "--json"]
    [printed] = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)["comparisons"]
    gap = surglake.evaluate("m", predictions=theirs, lake=scored).comparisons["theirs"]["accuracy"]
    assert (gap["difference"], gap["wins"], gap["losses"]) == (pytest.approx(0.875 - 0.9), 1, 1)
    assert printed["differences"]["accuracy"]["difference"] == gap["difference"]
    assert set(scored.rows.read(METRICS)["model"].to_pylist()) == {"m@1"}


@pytest.mark.parametrize("protocol", ["strict", "tecno"])
def test_a_models_exported_files_tie_with_it(scored, tmp_path, protocol):
    [exported] = surglake.evaluate("m", lake=scored, export=tmp_path / "out").files
    report = surglake.evaluate("m", predictions=exported, lake=scored, protocol=protocol)
    assert len(report.models) == 2
    [differences] = report.comparisons.values()
    assert {gap["difference"] for gap in differences.values()} == {0}


def test_files_may_use_a_phases_former_name(scored, tmp_path):
    rename_phase(scored, "d", "Work", "Dissect")
    report = surglake.evaluate("m", predictions=files(tmp_path / "theirs", a=0, b=0), lake=scored)
    assert report.models["theirs"]["per_phase"]["Dissect"]["recall"] == 1


def test_missing_videos_are_said_or_refused(scored, tmp_path):
    half, other = files(tmp_path / "half", a=0), files(tmp_path / "other", c=0)
    assert "1 videos that have predictions" in surglake.evaluate(predictions=half, lake=scored).warnings[0]
    with pytest.raises(SurglakeError, match="half lacks b"):
        surglake.evaluate("m", predictions=half, lake=scored)
    with pytest.raises(SurglakeError, match="no labelled video of split test"):
        surglake.evaluate(predictions=other, lake=scored)
    with pytest.raises(UsageError, match="option `truth` does not go with a model"):
        surglake.evaluate("m", predictions=half, truth=other, lake=scored)


def test_real_predictions_score_against_a_lake_as_scikit_learn_scores_them(test_data, lake):
    surglake.ingest(test_data / "cholec80-signals", lake=lake)
    report = surglake.evaluate(predictions=test_data / "cholec80-predictions", lake=lake)
    with (test_data / "cholec80-predictions-expected.csv").open() as file:
        *videos, _ = csv.DictReader(file)
    assert list(report.per_video) == [row["video"] for row in videos]
    for row in videos:
        scores = report.per_video[row["video"]]
        assert scores["accuracy"] == pytest.approx(float(row["accuracy"]), abs=1e-6)
        assert scores["jaccard"] == pytest.approx(float(row["jaccard_truth_phases"]), abs=1e-6)
