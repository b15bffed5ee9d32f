"""Accuracy on real surgeries, and the installed package. The default backbone's weights must be cached."""

import json
import site
import subprocess
import sys
from pathlib import Path
from statistics import mean, median

import pytest

from benchmarks import signals

pytestmark = pytest.mark.acceptance
ROOT = Path(__file__).parents[2]


def test_fit_on_five_surgeries(surglake, test_data):
    scores = [surglake("fit", test_data / "cholec80-mini", "--name", "chole", "--json")]
    for seed in (1, 2):
        surglake("train", "tcn", "--name", "chole", "--seed", seed)
        scores.append(surglake("evaluate", "chole", "--json"))
    accuracies = [result["summary"]["accuracy"] for result in scores]
    print(accuracies)
    assert median(accuracies) >= 0.65


@pytest.fixture(scope="module")
def signals_lake(tmp_path_factory, test_data):
    return signals.open_lake(tmp_path_factory.mktemp("signals"), test_data)


@pytest.mark.parametrize(
    ("recipe", "name", "target"),
    [
        ("tecno", "accuracy", 0.78),
        ("default", "accuracy", 0.92),
        ("default", "jaccard", 0.75),
        ("default", "edit", 0.75),
    ],
)
def test_recipes_on_tool_signals(signals_lake, recipe, name, target):
    assert mean(seed[name] for seed in signals.seed_scores(signals_lake, recipe)["whole"]) >= target


def test_confidence_on_tool_signals_is_calibrated(signals_lake):
    assert mean(seed["ece"] for seed in signals.seed_scores(signals_lake, "default")["whole"]) < 0.05


def test_remaining_time_beats_the_clock_on_tool_signals(signals_lake):
    scores = signals.remaining_scores(signals_lake)
    assert scores["remaining_mae_s"] <= 0.8 * scores["clock_mae_s"]


@pytest.mark.xfail(strict=True, reason="A known miss: see docs/remaining-time.md")
def test_the_remaining_times_interval_holds_four_truths_in_five(signals_lake):
    assert 0.75 <= signals.remaining_scores(signals_lake)["remaining_coverage"] <= 0.85


def test_looking_ahead_beats_online_on_tool_signals(signals_lake):
    online, offline = (
        signals.seed_scores(signals_lake, recipe)["whole"] for recipe in ("default", "offline")
    )
    for name in ("accuracy", "jaccard", "edit"):
        assert mean(seed[name] for seed in offline) > mean(seed[name] for seed in online)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_main_job_runs_from_an_installed_copy(tmp_path, phantom_folder, origin):
    """The new environment borrows this one's dependencies, but not its link to the checkout."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    python = tmp_path / "env/bin/python"
    packages = next((tmp_path / "env").glob("lib/*/site-packages"))
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    source = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT], check=True
        )
        source = next(tmp_path.glob("*.whl"))
    install = ["install", "--no-deps", "--no-build-isolation", "--ignore-installed", source]
    subprocess.run([python, "-m", "pip", *install], check=True, cwd=tmp_path)

    where = subprocess.check_output(
        [python, "-c", "import surglake; print(surglake.__file__)"], cwd=tmp_path, text=True
    )
    assert where.startswith(str(packages))
    fit = [
        tmp_path / "env/bin/surglake",
        "fit",
        phantom_folder,
        "--name",
        "installed",
        "--preset",
        "tiny",
        "--json",
    ]
    result = json.loads(subprocess.check_output(fit, cwd=tmp_path))
    assert result["summary"]["accuracy"] > 0.4 and Path(result["report"]).stat().st_size > 10_000
