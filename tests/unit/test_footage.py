"""What models, tables, files and the server do while no surgery is on screen. The surgery is synthetic."""

import asyncio
import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sklearn import metrics

from surglake import load_model
from surglake.evaluation import PROTOCOLS, score
from surglake.inference.encoding import Encoding
from surglake.inference.inputs import video_inputs
from surglake.ingestion import ingest
from surglake.reporting.timelines import write_timeline
from surglake.scoring import score_model
from surglake.scoring.folders import score_folders
from surglake.storage import Location
from surglake.timeline import UNLABELLED, phase_seconds
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake_schemas.http import NewStream
from surglake_schemas.procedures import CHOLEC80_PHASES
from surglake_schemas.records import Interval, Labels
from surglake_schemas.settings.ingest import IngestSettings
from surglake_serving.review.library import Library
from tests.local_server import local_service
from tests.registered import cli
from tests.served import copy_of, jpegs_of
from tests.theatre import (
    BREAK_AT_S,
    BREAK_S,
    LEAD_S,
    TAIL_S,
    frames_of,
    make_theatre_lake,
    with_other_footage,
    write_recordings,
)

SURGERY_S = 64
LENGTH_S = LEAD_S + SURGERY_S + BREAK_S + TAIL_S


@pytest.fixture(scope="module")
def videos(phantom_folder, tmp_path_factory):
    return write_recordings(phantom_folder, tmp_path_factory.mktemp("theatre"))


@pytest.fixture(scope="module")
def recorded(phantom_lake, videos):
    return load_model("phases", phantom_lake).predict(videos / "recorded.mkv")


@pytest.fixture(scope="module")
def theatre_lake(phantom_lake, videos, tmp_path_factory):
    return make_theatre_lake(phantom_lake, videos, tmp_path_factory.mktemp("theatre-lake"))


@pytest.mark.parametrize("name", ["phases", "graph"])
def test_other_footage_changes_no_other_answer_and_a_stream_agrees(phantom_lake, videos, name):
    model = load_model(name, phantom_lake)
    plain, timeline = (model.predict(videos / f"{video}.mkv") for video in ("plain", "recorded"))
    frames, is_surgery = with_other_footage(frames_of(videos / "plain.mkv"))
    footage = timeline.outputs["footage"].tolist()
    assert footage == np.where(is_surgery, "surgery", "no_signal").tolist()
    assert timeline[is_surgery].names == plain.names
    np.testing.assert_allclose(timeline.probabilities[is_surgery], plain.probabilities, atol=0.02)
    assert np.isnan(timeline.confidence[~is_surgery]).all()
    assert timeline.names[:LEAD_S] == [None] * LEAD_S
    assert timeline.names[LEAD_S + BREAK_AT_S :][:BREAK_S] == [plain.names[BREAK_AT_S - 1]] * BREAK_S
    assert timeline.names[-TAIL_S:] == [plain.names[-1]] * TAIL_S
    segments = timeline.segments()
    assert (segments[0].start_s, segments[-1].end_s) == (LEAD_S, LENGTH_S - TAIL_S)

    stream, answers = model.stream(), []
    for time_s, frame in enumerate(frames):
        answers.append(stream.push(frame, time_s))
        stream = model.stream(type(stream.state).from_bytes(stream.state.to_bytes()))
    assert [(a.phase, a.footage) for a in answers] == list(zip(timeline.names, footage, strict=True))
    assert [a.confidence is not None for a in answers] == is_surgery.tolist()


@pytest.mark.parametrize("name", ["phases", "graph"])
def test_what_is_nothing_like_the_surgery_leaves_no_trace(phantom_lake, name):
    model = load_model(name, phantom_lake)
    surgery = video_inputs(phantom_lake, "phantom", model.manifest.inputs)["eye05"].encoding(model.bundle)
    noise = np.random.default_rng(0).standard_normal((20, surgery.vectors.shape[1]), np.float32)
    mixed = Encoding(np.concatenate([noise, surgery.vectors[:30], noise, surgery.vectors[30:]]))
    timeline, plain = model.recognizer.run([mixed]), model.recognizer.run([surgery])
    assert [s[:3] for s in timeline.footage_segments()] == [(0, 20, "out_of_body"), (50, 70, "out_of_body")]
    np.testing.assert_allclose(timeline[timeline.seen].probabilities, plain.probabilities, atol=1e-5)


def test_tables_and_views_count_only_the_operation(theatre_lake, recorded):
    rows = theatre_lake.sql("FROM predicted_samples WHERE video_id = 'recorded' ORDER BY time_s").to_pydict()
    assert (rows["phase"], rows["footage"]) == (recorded.names, recorded.outputs["footage"].tolist())
    assert [confidence is not None for confidence in rows["confidence"]] == recorded.seen.tolist()
    found = theatre_lake.sql("FROM phase_durations WHERE dataset = 'theatre' AND video_id != 'plain'")
    durations = {row["phase"]: row["duration_s"] for row in found.to_pylist()}
    assert durations == phase_seconds(recorded.segments()) and sum(durations.values()) == SURGERY_S + BREAK_S

    library = Library(theatre_lake)
    seconds = {v["video"]: dict(v["seconds"]) for v in library.durations("theatre", "phases@1")["videos"]}
    assert (seconds["recorded"], seconds["dead"]) == (durations, {})
    overview = {v["video"]: v for v in library.overview("theatre", "phases@1")["videos"]}
    assert [overview[v]["surgery"] for v in ("dead", "recorded", "plain")] == [0, SURGERY_S / LENGTH_S, 1]
    assert overview["dead"]["confidence"] is None
    json.dumps(overview, allow_nan=False)


def test_the_lake_and_a_csv_file_count_no_answer_as_an_error(theatre_lake, recorded, tmp_path):
    lake, phase = copy_of(theatre_lake, tmp_path), recorded.names[LEAD_S]
    (truth := tmp_path / "truth").mkdir()
    other = next(name for name in recorded.phases if name != phase)
    rows = [("recorded", 0, 40, phase)]
    rows += [("recorded", 40 + n, 41 + n, name) for n, name in enumerate(recorded.phases)]
    rows.append(("recorded", rows[-1][2], LENGTH_S, other))
    with (truth / "labels.csv").open("w") as file:
        csv.writer(file).writerows([("video", "start_s", "end_s", "phase"), *rows])
    shutil.copy(lake.videos("theatre")[-1].source, truth)
    ingest(lake, Location.of(truth), "theatre", IngestSettings())
    write_timeline(recorded, tmp_path / "said" / "recorded.csv")
    true_names = [name for _, start_s, end_s, name in rows for _ in range(start_s, end_s)]
    expected = metrics.accuracy_score(true_names, list(map(str, recorded.names)))
    for result in (
        score_model(lake, "phases", "theatre", "all"),
        score_folders([[Location.of(tmp_path / "said")]], Location.of(truth)),
    ):
        assert result.summary["accuracy"] == pytest.approx(expected) and result.summary["ece"] > 0
        assert f"gave no phase for {LEAD_S} labelled samples" in " ".join(result.figures["warnings"])


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_abstaining_never_raises_accuracy_recall_or_jaccard(protocol):
    random = np.random.default_rng(0)
    phases = ["Idle", *"abcdef"] if protocol == "cataracts2020" else CHOLEC80_PHASES
    truth = np.repeat(np.arange(7), 30)
    predicted = np.where(random.random(210) < 0.7, truth, random.integers(7, size=210))
    abstaining = np.where(random.random(210) < 0.3, UNLABELLED, predicted)
    before, after = (
        score({"v": truth}, {"v": ids}, phases, protocol).summary for ids in (predicted, abstaining)
    )
    assert all(after[name] < before[name] for name in ("accuracy", "recall", "jaccard"))
    assert score({"v": truth}, {"v": np.full(210, UNLABELLED)}, phases, protocol).summary["accuracy"] == 0
    if protocol == "strict":
        for name in ("precision", "recall", "jaccard", "f1"):
            theirs = getattr(metrics, f"{name}_score")(truth, abstaining, labels=range(7), average="macro")
            assert after[name] == pytest.approx(theirs)


def test_predict_says_what_it_saw_and_writes_every_format(phantom_lake, videos, recorded, tmp_path):
    printed = cli(phantom_lake, "predict", videos / "recorded.mkv", "--model", "phases")
    assert "Not plain surgery: no_signal 0:30 (32%)" in printed
    assert "No surgery was seen" in cli(phantom_lake, "predict", videos / "dead.mkv", "--model", "phases")
    dead = load_model("phases", phantom_lake).predict(videos / "dead.mkv")
    for name, timeline in (("dead", dead), ("recorded", recorded)):
        for suffix in ("csv", "json", "png", "vtt", "mp4"):
            write_timeline(timeline, tmp_path / f"{name}.{suffix}", Location.of(videos / f"{name}.mkv"))
    first = next(csv.DictReader((tmp_path / "recorded.csv").open(encoding="utf-8-sig")))
    assert (first["phase"], first["confidence"], first["footage"]) == ("", "", "no_signal")
    written = json.loads((tmp_path / "recorded.json").read_text(), parse_constant=pytest.fail)
    assert written["footage_segments"][0] == {"start_s": 0, "end_s": LEAD_S, "footage": "no_signal"}
    assert written["samples"][0]["phase"] is written["samples"][0]["probabilities"] is None


def test_the_server_answers_records_and_counts_it(phantom_lake, videos, recorded, tmp_path):
    lake = copy_of(phantom_lake, tmp_path)
    service = local_service(lake)[0]

    async def scenario():
        await service.streams.open("a", NewStream(model="phases", record_as="room"))
        for time_s, jpeg in enumerate(jpegs_of(videos / "recorded.mkv")):
            await service.streams.push("a", jpeg, time_s)
            if time_s == LEAD_S - 1:
                assert await service.streams.changes("a", -1, 0) == []
        found = await service.streams.detail("a"), await service.streams.changes("a", -1, 0)
        await service.streams.close("a")
        return *found, await service.metrics.text()

    detail, changes, text = asyncio.run(scenario())
    assert (detail.footage, detail.confidence, detail.phase) == ("no_signal", None, recorded.names[-1])
    assert [(s.start_s, s.end_s) for s in detail.footage_segments] == [
        s[:2] for s in recorded.footage_segments()
    ]
    assert [(change.time_s, change.phase) for change in changes] == [
        (s[0], s[2]) for s in recorded.segments()
    ]
    [[total_s]] = (
        lake.sql("SELECT sum(duration_s) FROM phase_durations WHERE dataset = 'live'").to_pydict().values()
    )
    assert total_s == SURGERY_S + BREAK_S
    families = text_string_to_metric_families(text.decode())
    values = {(s.name, s.labels.get("footage")): s.value for family in families for s in family.samples}
    counts = [
        values["surglake_footage_samples_total", kind] for kind in ("surgery", "no_signal", "unfamiliar")
    ]
    assert counts == [SURGERY_S, 30, 0] and values["surglake_confidence_count", None] == SURGERY_S
    assert values["surglake_confidence_sum", None] == pytest.approx(np.nansum(recorded.confidence), rel=0.01)


def test_training_learns_from_marks_and_can_leave_the_judge_out(phantom_lake, videos, tmp_path):
    lake = copy_of(phantom_lake, tmp_path)

    def trained(name, **overrides):
        request = Request("tcn", "phantom", name, "tiny", {"epochs": 1, **overrides})
        return load_model(train(lake, make_plan(lake, request)).id, lake)

    answers = trained("trusting", judge_footage=False).predict(videos / "dead.mkv")
    assert answers.seen.all() and "footage" not in answers.outputs

    # One phase stands for footage that looks like surgery, so that only marks can tell it apart.
    labels = lake.labels.read("phantom")
    phase = max((seconds := phase_seconds(labels["eye05"].phases)), key=seconds.get)

    def marks(video: Labels):
        return tuple(Interval(s.start_s, s.end_s) for s in video.phases if s.name == phase)

    lake.labels.ingest("phantom", {v: replace(x, out_of_body=marks(x)) for v, x in labels.items()})
    flagged = trained("taught").predict(videos / "plain.mkv").footage_segments()
    flagged = [stretch for stretch in flagged if stretch.name == "out_of_body"]
    inside_s = phase_seconds(flagged, marks(labels["eye05"]))["out_of_body"]
    assert inside_s > 0.7 * seconds[phase] and inside_s > 0.7 * phase_seconds(flagged)["out_of_body"]
