"""`evaluate --predictions`: anyone's files, aligned by time or refused."""

import csv
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from surglake.reporting.timelines import write_timeline
from surglake.timeline import Timeline
from surglake_cli.app import app
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.procedures import CHOLEC80_PHASES


def evaluate(*words):
    outcome = CliRunner().invoke(app, ["evaluate", *map(str, words), "--json"], catch_exceptions=False)
    return json.loads(outcome.stdout)


def phase_file(folder, frames, switch, names=CHOLEC80_PHASES, video="video01"):
    folder.mkdir(exist_ok=True)
    rows = "".join(f"{frame}\t{names[frame >= switch]}\n" for frame in frames)
    (folder / f"{video}-phase.txt").write_text(f"Frame\tPhase\n{rows}")
    return folder


@pytest.fixture
def against_truth(tmp_path):
    """100 s at 25 fps, with a change at 50 s."""
    truth = phase_file(tmp_path / "truth", range(2500), 1250)
    return lambda folder, *words: evaluate("--predictions", folder, "--truth", truth, *words)


@pytest.mark.parametrize("protocol", ["strict", "tecno"])
def test_real_predictions_score_as_scikit_learn_scores_them(test_data, protocol):
    folders = ("--predictions", test_data / "cholec80-predictions", "--truth", test_data / "cholec80-signals")
    result = evaluate(*folders, "--protocol", protocol)
    columns = {"accuracy": "accuracy", "f1": "f1_any_phase"}
    if protocol == "strict":
        columns |= {name: f"{name}_truth_phases" for name in ("precision", "recall", "jaccard", "f1")}
    *videos, summary = csv.DictReader(
        (test_data / "cholec80-predictions-expected.csv").read_text().splitlines()
    )
    assert list(result["per_video"]) == [row["video"] for row in videos]
    for row in videos + [summary] * (protocol == "strict"):
        scores = result["per_video"].get(row["video"], result["summary"])
        for name, column in columns.items():
            assert scores[name] == pytest.approx(float(row[column]), abs=1e-6), (row["video"], name)


@pytest.mark.parametrize("protocol", ["strict", "cholec80-relaxed"])
def test_the_rate_of_the_files_changes_no_score(tmp_path, against_truth, protocol):
    results = [
        against_truth(phase_file(tmp_path / str(step), range(0, 2500, step), 1750), "--protocol", protocol)
        for step in (1, 5, 25, 50)
    ]
    assert all(result["summary"] == results[0]["summary"] for result in results)
    assert results[0]["summary"]["accuracy"] == pytest.approx(0.8 if protocol == "strict" else 0.9)
    assert ("not comparable" in "".join(results[0]["warnings"])) == (protocol != "strict")


def test_frames_numbered_by_sample_need_their_rate(tmp_path, against_truth):
    folder = phase_file(tmp_path / "p", range(100), 50)
    with pytest.raises(
        SurglakeError, match=r"up to 4.00 s, but its truth ends at 100.00 s.*`predictions_fps`"
    ):
        against_truth(folder)
    assert against_truth(folder, "--predictions-fps", 1)["summary"]["accuracy"] == 1


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (range(0, 2000, 25), "up to 80.00 s"),
        (range(0, 3000, 25), "up to 120.00 s"),
        (range(250, 2500, 25), "no prediction at 0 s"),
        ([*range(0, 500, 25), *range(1000, 2500, 25)], "no prediction at 20 s"),
    ],
)
def test_predictions_that_do_not_cover_the_truth_are_refused(tmp_path, against_truth, frames, message):
    with pytest.raises(SurglakeError, match=message):
        against_truth(phase_file(tmp_path / "p", frames, 1250))


@pytest.mark.parametrize("end", [2475, 2525])
def test_one_sample_more_or_less_at_the_end_is_reported(tmp_path, against_truth, end):
    result = against_truth(phase_file(tmp_path / "p", range(0, end, 25), 1250))
    assert result["summary"]["accuracy"] == 1
    assert "end slightly apart in video01" in result["warnings"][0]


def test_ids_are_never_guessed(tmp_path, against_truth):
    folder = phase_file(tmp_path / "p", range(0, 2500, 25), 1250, names="10")
    with pytest.raises(SurglakeError, match="Phases match by name"):
        against_truth(folder)
    names = [f"--set=phase_names.{id_}={name}" for id_, name in zip("10", CHOLEC80_PHASES, strict=False)]
    assert against_truth(folder, *names)["summary"]["accuracy"] == 1


SAVED_AS = {
    "written": str,
    "by Excel in Germany": lambda text: "\ufeff" + text.replace(",", ";").replace(".", ","),
    "with a title": lambda text: (
        "Our results\n\n" + text.replace("time_s,phase,confidence", "Time_s,Phase,Confidence")
    ),
}


@pytest.mark.parametrize("resave", SAVED_AS.values(), ids=SAVED_AS)
def test_our_own_csv_keeps_its_confidence_names_and_offline_mark(tmp_path, resave):
    (tmp_path / "truth").mkdir()
    (tmp_path / "truth/labels.csv").write_text("video,start,end,phase\ncase,0,5,Open\ncase,5,10,=1+1\n")
    ids = np.repeat([0, 1], 5)
    timeline = Timeline("m@1", ["Open", "=1+1"], 1.0, np.arange(10.0), 0.3 + 0.4 * np.eye(2)[ids], ids, True)
    write_timeline(timeline, file := tmp_path / "p/case.csv")
    file.write_text(resave(file.read_text()))
    result = evaluate("--predictions", tmp_path / "p", "--truth", tmp_path / "truth")
    assert (result["summary"]["accuracy"], result["offline"]) == (1, True)
    assert result["summary"]["ece"] == pytest.approx(0.3)


def test_the_cataracts_challenges_files_need_no_option(tmp_path):
    for name, steps in (("truth/test_gt", [3, 0, 4]), ("p", [3, 3, 4])):
        (tmp_path / name).mkdir(parents=True)
        rows = "".join(f"{frame},{step}\n" for frame, step in enumerate(np.repeat(steps, 300), 1))
        (tmp_path / name / "test02.csv").write_text(f"Frame,Steps\n{rows}")
    result = evaluate(
        "--predictions", tmp_path / "p", "--truth", tmp_path / "truth", "--protocol", "cataracts2020"
    )
    assert result["summary"]["f1"] == 1


def test_folders_are_compared_on_the_same_videos_only(tmp_path, against_truth):
    first, second = (phase_file(tmp_path / name, range(2500), at) for name, at in (("a", 1500), ("b", 1250)))
    [comparison] = against_truth(first, "--predictions", second)["comparisons"]
    assert comparison["differences"]["accuracy"]["difference"] == pytest.approx(0.1)
    for folder in (first, tmp_path / "truth"):
        phase_file(folder, range(2500), 1250, video="video02")
    with pytest.raises(SurglakeError, match="b lacks video02"):
        against_truth(first, "--predictions", second)


@pytest.mark.parametrize(
    "words",
    [[], ["--truth=t"], ["m", "--predictions=p", "--truth=t"], ["m", "--fps=5"], ["m", "--out=scores.pdf"]],
)
def test_misuse_is_refused_before_any_work(words):
    with pytest.raises(UsageError):
        evaluate(*words)
