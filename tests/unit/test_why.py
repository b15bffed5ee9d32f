"""The evidence of a temporal model is what the model really does without it."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from surglake.inference.encoding import Encoding
from surglake.inference.evidence import NoSurgery, weigh_evidence
from surglake.inference.inputs import video_inputs
from surglake.inference.recognizer import Recognizer
from surglake.inference.why import why_in_lake, why_in_video
from surglake.lake import Lake
from surglake.storage import Location
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake_cli.app import app
from surglake_schemas.errors import UsageError
from surglake_schemas.tables import PREDICTIONS


@pytest.fixture
def model(spotting_lake):
    return spotting_lake.models.get("on-spots")


@pytest.fixture
def encoding(spotting_lake, model):
    return video_inputs(spotting_lake, "phantom", model.manifest.inputs)["eye01"].encoding(model)


def test_each_effect_is_that_of_predicting_again_without_the_tool(model, encoding):
    tools, vectors = model.spotted_tools, encoding.vectors.copy()
    vectors[:, : len(tools)] = -5
    vectors[3:8, 0], vectors[20:41, 1], vectors[25, 1], vectors[45:, 2] = 3, 2, 4, 3
    evidence = weigh_evidence(model, Encoding(vectors), 40)
    phase_id = model.manifest.phases.index(evidence.phase)

    def predicted(tool=0, rows=slice(0)):
        changed = vectors.copy()
        changed[rows, tool] = -5
        timeline = Recognizer(model).run([Encoding(changed)])
        return timeline.names[40], pytest.approx(timeline.probabilities[40, phase_id], abs=1e-5)

    assert (evidence.phase, evidence.confidence) == predicted()
    clues = {clue.tool: clue for clue in evidence.clues}
    assert set(clues) == {tools[0], tools[1], None}, "a tool that comes later is no evidence"
    assert [clues[tool].last_seen_s for tool in tools[:2]] == [7, 40]
    assert clues[tools[0]].sighting.time_s == 7 and clues[tools[1]].sighting.time_s in (25, 40)
    periods = {"30 s to 2 min ago": slice(0, 11), "5 s to 30 s ago": slice(11, 36), "last 5 s": slice(36, 41)}
    for index, tool in enumerate(tools[:2]):
        without = clues[tool].without
        assert without.confidence == predicted(index, slice(None))[1] != evidence.confidence
        odds = [p / (1 - p) for p in (evidence.confidence, without.confidence)]
        assert without.weight == pytest.approx(np.log(odds[0] / odds[1]))
        assert [period.name for period in clues[tool].periods] == list(periods)
        for period in clues[tool].periods:
            assert (period.without is not None) == (vectors[periods[period.name], index] > 0).any()
            if period.without:
                assert period.without.confidence == predicted(index, periods[period.name])[1]


def test_samples_without_surgery_are_passed_over_as_in_a_prediction(model, encoding):
    has_signal = np.arange(len(encoding)) // 10 != 1
    gappy = Encoding(encoding.vectors, has_signal=has_signal)
    timeline = Recognizer(model).run([gappy])
    assert weigh_evidence(model, gappy, 25).confidence == pytest.approx(timeline.confidence[25], abs=1e-5)
    with pytest.raises(NoSurgery):
        weigh_evidence(model, gappy, 15)


def test_a_file_and_the_lake_give_the_stored_answer_and_the_same_places(
    spotting_lake, phantom_folder, model, monkeypatch
):
    monkeypatch.setattr("surglake.inference.why.LEAST_WEIGHT", -np.inf)  # This model has hardly learnt.
    stored = why_in_lake(spotting_lake, model, "phantom", "eye01", 30.5)
    from_file = why_in_video(model, Location.of(phantom_folder / "videos/eye01.mp4"), 30.5)
    row = spotting_lake.current(PREDICTIONS, "phantom", model.id)["eye01"].read().to_pylist()[30]
    for evidence, frames in (stored, from_file):
        assert (evidence.phase, evidence.confidence) == (
            row["phase"],
            pytest.approx(row["confidence"], abs=1e-3),
        )
        assert (
            {clue.tool for clue in evidence.clues if clue.sighting and clue.sighting.boxes}
            == set(frames)
            != set()
        )
    assert {c.tool: c.sighting for c in stored.evidence.clues} == {
        c.tool: c.sighting for c in from_file.evidence.clues
    }


def test_an_offline_model_of_tool_labels_rests_on_later_tools_too(spotting_lake, tmp_path):
    lake = Lake(shutil.copytree(spotting_lake.root.path, tmp_path / "lake"))
    overrides = {"input": "tools", "offline": True, "epochs": 1, "folds": 2}
    model = train(lake, make_plan(lake, Request("tcn", "phantom", "labelled", overrides=overrides)))
    evidence, frames = why_in_lake(lake, model, "phantom", "eye01", 2)
    clue = next(clue for clue in evidence.clues if clue.last_seen_s is None)
    assert [period.name for period in clue.periods if period.without] == ["later"] and not frames

    vectors = video_inputs(lake, "phantom", model.manifest.inputs)["eye01"].load(model.manifest)
    vectors[:, model.manifest.tools.index(clue.tool)] = 0
    probabilities = Recognizer(model).run([Encoding(vectors)]).probabilities[2]
    assert clue.without.confidence == pytest.approx(
        probabilities[model.manifest.phases.index(evidence.phase)], abs=1e-5
    )


def test_the_explain_command(spotting_lake, tmp_path, monkeypatch):
    monkeypatch.setattr("surglake.inference.why.LEAST_WEIGHT", -np.inf)
    monkeypatch.setattr("surglake.lake.access_log.log_access", lambda *_, **__: None)  # The lake is shared.

    def explain(model, *words):
        words = ["explain", "eye01", "--model", model, *words, "--lake", spotting_lake.root]
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout

    assert "last in view" in explain("on-spots", "--at", 30, "--out", tmp_path / "why.png")
    assert Image.open(io.BytesIO((tmp_path / "why.png").read_bytes())).width > 300
    # Without a spotter, all that can be said is how long ago the pictures that matter were seen.
    [clue] = json.loads(explain("phases", "--at", 30, "--json"))["clues"]
    assert clue["tool"] is None and clue["without"]["weight"] > 0
    with pytest.raises(UsageError, match="outside the video"):
        explain("on-spots", "--at", 999)
