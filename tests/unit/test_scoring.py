"""Scores of the lake's models."""

import numpy as np
import pytest

from surglake.readers import read_labels
from surglake.reporting.field_files import write_field_files
from surglake.scoring import score_model, score_models
from surglake.scoring.coverage import NothingToScore
from surglake.scoring.stored import stale_scores
from surglake.storage import Location
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.manifest import Manifest
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings
from tests.scored_lake import PHASES, TRUTH, add_masks, add_model, add_videos, switching_at


@pytest.fixture
def lake(lake):
    add_videos(lake, {"a": "test", "b": "test", "c": "train"})
    return lake


def test_scores_are_stored_once_for_each_video_and_the_summary(lake):
    add_model(lake, "m", {"a": switching_at(26, 40), "b": switching_at(20, 40)})
    for _ in range(2):
        result = score_model(lake, "m")
    rows = lake.sql("select video_id, value from metrics where metric = 'accuracy' order by 1 nulls last")
    assert rows["video_id"].to_pylist() == ["a", "b", None]
    assert rows["value"].to_pylist() == pytest.approx([0.9, 1, 0.95])
    assert result.summary["ece"] == pytest.approx(0.15)
    assert result.figures["warnings"] == []


def test_a_changed_label_makes_only_its_splits_scores_stale(lake):
    add_model(lake, "m", dict.fromkeys("abc", switching_at(20, 40)))
    for split in ("test", "train"):
        score_model(lake, "m", split=split)
    assert stale_scores(lake, "d") == []
    lake.labels.correct("d", "a", TRUTH[:2], "Ann", 1)
    assert stale_scores(lake, "d") == [("m@1", "test", "strict")]
    score_model(lake, "m")
    assert stale_scores(lake, "d") == []


def test_model_made_labels_are_not_truth(lake):
    add_model(lake, "m", {"a": switching_at(30, 40), "b": switching_at(5, 6)})
    lake.labels.correct("d", "a", [TRUTH[0], Interval(20, 60, PHASES[0], "model")], "Ann", 1)
    lake.labels.correct("d", "b", [Interval(0, 60, PHASES[2], "model")], "Ann", 1)
    result = score_model(lake, "m")
    assert (result.videos, result.summary["accuracy"]) == (("a",), 1)


def test_phases_match_by_name_not_by_id(lake):
    answers = dict.fromkeys("ab", 2 - switching_at(20, 40))
    add_model(lake, "m", answers, phases=[*PHASES[:0:-1], "OPEN", "Extra"], home="elsewhere")
    assert score_model(lake, "m", "d").summary["accuracy"] == 1


def test_a_model_of_other_phases_is_refused(lake):
    add_model(lake, "m", {"a": switching_at(20, 40)}, phases=["x", "y", "z"], home="elsewhere")
    with pytest.raises(UsageError, match="no phase named"):
        score_model(lake, "m", "d")


def test_a_video_with_no_predictions_is_named(lake):
    add_model(lake, "m", {"a": switching_at(20, 40)})
    described = score_model(lake, "m").figures
    assert described["unscored"] == ["b"]
    assert "predictions for b: run `surglake predict --dataset d --model m@1`" in described["warnings"][0]
    with pytest.raises(SurglakeError, match="no current predictions for c"):
        score_model(lake, "m", split="train")
    with pytest.raises(NothingToScore):
        score_model(lake, "m", split="val")


def test_scoring_a_training_video_is_flagged_even_under_another_name(lake):
    add_model(lake, "m", dict.fromkeys("ab", switching_at(20, 40)), content_hashes=["b"])
    assert "trained or validated on b" in score_model(lake, "m").figures["warnings"][0]


def test_seeds_are_pooled_and_recipes_compared(lake):
    for name, late in (("base", 12), ("new", 0), ("new", 6)):
        add_model(lake, name, dict.fromkeys("ab", switching_at(20 + late, 40)), offline=name == "new")
    recipes = [[lake.models.get(model) for model in seeds] for seeds in (["base"], ["new@1", "new@2"])]
    described = score_models(lake, recipes, "d", "test", "strict").figures
    assert [model["offline"] for model in described["models"]] == [False, True]
    assert described["models"][1]["seed_sd"]["accuracy"] == pytest.approx(np.std([1, 0.9], ddof=1))
    assert described["comparisons"][0]["differences"]["accuracy"]["difference"] == pytest.approx(0.15)


def test_exported_files_read_back_as_the_same_timeline(lake, tmp_path):
    add_videos(lake, {"../x y": "val"}, phases=["A", "B"], truth=[Interval(0, 60, "A")])
    add_model(lake, "m", {"../x y": switching_at(7)}, phases=["A", "B"], offline=True)
    [folder] = write_field_files(
        score_model(lake, "m", split="val"), lake.videos(), Location.of(tmp_path / "out")
    )
    assert folder.name == "m@1-offline"
    [video] = read_labels(folder, IngestSettings(source_fps=25)).videos.values()
    assert video.labels.phases == (Interval(0, 7, "A"), Interval(7, 60, "B"))


def test_a_segmenter_is_scored_at_the_truths_size_and_by_class_name(lake):
    add_videos(lake, {"a": "test"}, classes=["eye", "knife"], anatomy_class_ids=[0], instrument_class_ids=[1])
    add_masks(lake, "a", {3: np.tile([0, 0, 0, 1, 1, 1, 255, 255], (2, 1))})
    manifest = Manifest(name="s", kind="segmenter", settings={}, dataset="d", classes=["Knife", "Eye"])
    model = lake.models.register(manifest, b"").id
    add_masks(lake, "a", {index: [[1, 1, 0, 0] if index == 3 else [0] * 4] for index in range(60)}, model)
    summary = score_model(lake, "s").summary
    assert (summary["miou_anatomy"], summary["miou_instruments"]) == pytest.approx((3 / 4, 2 / 3))
