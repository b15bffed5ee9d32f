"""Training from one timestamp in each phase. The signals are synthetic."""

from itertools import product

import numpy as np
import pytest

from surglake.extraction.predictions import extract_predictions
from surglake.ingestion import ingest
from surglake.lake.freshness import changes_since_training
from surglake.scoring import score_model
from surglake.scoring.coverage import NothingToScore
from surglake.storage import Location
from surglake.timeline import UNLABELLED
from surglake.training.data.boundaries import _weigh
from surglake.training.data.timestamps import fill_between
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake_schemas.settings.ingest import IngestSettings

PHASES = ["Open", "Cut", "Close"]


def surgeries(count, width):
    """Each one's features, phase ids and clicks. Patients differ more than phases do."""
    random = np.random.default_rng(0)
    looks = random.normal(size=(len(PHASES), width))
    for _ in range(count):
        lengths = random.integers(20, 120, len(PHASES))
        ids = np.repeat(range(len(PHASES)), lengths)
        patient = random.normal(size=width) * (2 if width > 32 else 0)
        clicks, at = (
            np.full(len(ids), UNLABELLED),
            random.integers(lengths.cumsum() - lengths, lengths.cumsum()),
        )
        clicks[at] = ids[at]
        yield (looks[ids] + patient + random.normal(size=(len(ids), width))).astype(np.float32), ids, clicks


def test_the_chances_of_each_phase_equal_a_sum_over_all_boundaries():
    random = np.random.default_rng(1)
    known, evidence = np.full(14, UNLABELLED), random.normal(size=(14, 2))
    known[[1, 5, 7, 12]] = [0, 1, 1, 0]
    durations, expected = np.array([[1.0, 0.5], [1.5, 0.8]]), np.zeros((14, 2))
    for first, second in product(range(2, 6), range(8, 13)):
        lengths, (means, spreads) = np.diff([0, first, second, 14]), durations[[0, 1, 0]].T
        ids = np.repeat([0, 1, 0], lengths)
        density = np.exp(-0.5 * ((np.log(lengths) - means) / spreads) ** 2) / lengths
        expected[range(14), ids] += np.exp(evidence[range(14), ids].sum()) * (density / lengths).prod()
    assert _weigh(known, evidence, durations).chances == pytest.approx(expected / expected[0].sum(), abs=1e-6)


@pytest.mark.parametrize("width", [8, 200])
def test_boundaries_are_found_and_what_a_person_drew_stays(width):
    features, truths, clicks = zip(*surgeries(8, width), strict=True)
    labelled = [np.full(len(ids), UNLABELLED) for ids in truths]
    labelled[0][:5], clicks[0][truths[0] == 0] = 0, UNLABELLED
    filled = fill_between(labelled, clicks, features.__getitem__, phase_count=3, fps=1)
    wrong = sum((ids != truth).sum() for ids, truth in zip(filled[1:], truths[1:], strict=True))
    nearest = (np.abs(np.arange(len(c))[:, None] - np.flatnonzero(c >= 0)).argmin(axis=1) for c in clicks[1:])
    assert wrong < sum((ids != truth).sum() for ids, truth in zip(nearest, truths[1:], strict=True)) / 2
    assert (filled[0][:5] == 0).all() and filled[0][5] == UNLABELLED and filled[0][-1] == 2


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "d").mkdir()
    clicked, labelled = ["video,inside,phase"], ["video,time,phase"]
    for n, (features, ids, clicks) in enumerate(surgeries(7, 8)):
        np.save(folder / f"v{n}.npy", features)
        if n < 6:
            clicked += [f"v{n},{t // 60}:{t % 60:02},{PHASES[ids[t]]}" for t in np.flatnonzero(clicks >= 0)]
        else:
            labelled += [f"v{n},{t},{PHASES[phase]}" for t, phase in enumerate(ids)]
    (folder / "marks.csv").write_text("\n".join(clicked))
    (folder / "labels.csv").write_text("\n".join(labelled))
    (folder / "splits.csv").write_text("video,split\nv6,test\nv5,val\n")
    return folder


def load(lake, folder, **settings):
    return ingest(lake, Location.of(folder), "d", IngestSettings(features_fps=1, **settings))


def test_a_sheet_of_timestamps_trains_a_model_and_scores_none(lake, folder):
    assert load(lake, folder).ok and len(lake.videos(split="train")) == 5
    model = train(lake, make_plan(lake, Request("tcn", "d", "m", "tiny", {"epochs": 12})))
    extract_predictions(lake, "d", model, [video.video_id for video in lake.videos()])
    assert score_model(lake, "m").runs[0].summary["accuracy"] > 0.9
    assert model.manifest.val_score is None and lake.sql("FROM phase_labels")[
        "video_id"
    ].unique().to_pylist() == ["v6"]
    for split in ("train", "val"):
        with pytest.raises(NothingToScore):
            score_model(lake, "m", split=split)
    assert len(load(lake, folder).unchanged) == 7 and changes_since_training(lake, model.manifest) == ([], 0)
    lake.timestamps.save("d", "v0", [(3, "Open"), (50, "Close")], "Ann", 1)
    assert changes_since_training(lake, model.manifest) == (["v0"], 0)


def test_times_that_begin_late_may_be_starts_or_timestamps(lake, folder):
    sheet = folder / "marks.csv"
    sheet.write_text(sheet.read_text().replace("inside", "time"))
    assert "label_points=timestamps" in load(lake, folder).failed["v0"]
    assert load(lake, folder, label_points="starts").ok and lake.labels.read("d")["v0"].phases
    sheet.rename(folder / "timestamps.csv")
    assert load(lake, folder).ok
    assert (len((labels := lake.labels.read("d")["v0"]).timestamps), labels.phases) == (3, ())
