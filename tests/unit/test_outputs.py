"""Outputs beside the phase, on their way to files, tables, streams and scores."""

import csv
import io
import json
from dataclasses import replace
from itertools import groupby

import httpx
import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import average_precision_score

from surglake import load_model
from surglake.evaluation.tools import average_precision
from surglake.extraction.predictions import extract_predictions
from surglake.inference.stream_state import StreamState
from surglake.lake.predictions import prediction_columns, read_scores
from surglake.lake.samples import matrix
from surglake.reporting.description import describe
from surglake.reporting.tables import markdown, spreadsheet
from surglake.reporting.timelines import timeline_csv, timeline_json, write_timeline
from surglake.scoring import score_model, score_models
from surglake.scoring.folders import score_folders
from surglake.scoring.stored import stale_scores
from surglake.storage import Location
from surglake.timeline import UNLABELLED, Output, Timeline, join_outputs, tool_presence
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FEATURES, PREDICTIONS
from surglake_serving.client import Client
from surglake_serving.streams.answer_rows import from_rows, layout_of, to_rows
from surglake_serving.streams.live_stream import LiveStream
from tests.local_server import local_server
from tests.served import copy_of, jpegs_of, open_stream, over_websocket, wait_for
from tests.spotting_lake import forget_tools

NAN = np.nan
TOOLS = Output(np.array([[NAN, NAN], [0.25, 1], [0.5, 0]], "f4"), ("Hook", "=Bag"))
TIMELINE = Timeline(
    "m@1",
    ["a", "b"],
    1.0,
    np.arange(3.0),
    np.array([[NAN, NAN], [0.25, 0.75], [NAN, NAN]], "f4"),
    np.array([UNLABELLED, 1, 1]),
    outputs={"tools": TOOLS},
)


@pytest.fixture
def every_form(monkeypatch):
    """With a category and a number declared too."""
    for module in ("surglake.timeline", "surglake.reporting.timelines"):
        monkeypatch.setattr(f"{module}.OUTPUTS", ("tools", "smoke", "left_s"))
    smoke = Output(np.array([1, UNLABELLED, 0]), ("clear", "thick"))
    return replace(
        TIMELINE, outputs={"left_s": Output(np.array([9, 8.5, NAN])), "smoke": smoke, "tools": TOOLS}
    )


def test_files_hold_every_form_after_the_phase_columns_and_leave_blanks(every_form):
    assert timeline_csv(every_form).splitlines() == [
        "time_s,phase,confidence,mode,p_a,p_b,tool_Hook,tool_=Bag,smoke,left_s",
        "0.0,,,online,,,,,thick,9.0",
        "1.0,b,0.75,online,0.25,0.75,0.25,1.0,,8.5",
        "2.0,b,,online,,,0.5,0.0,clear,",
    ]
    written = json.loads(json.dumps(timeline_json(every_form), allow_nan=False))
    assert written["segments"] == [{"start_s": 1, "end_s": 2, "phase": "b"}]
    assert written["samples"][1] == {
        "time_s": 1,
        "phase": "b",
        "confidence": 0.75,
        "probabilities": [0.25, 0.75],
        "tools": {"Hook": 0.25, "=Bag": 1},
        "smoke": None,
        "left_s": 8.5,
    }


def test_every_form_survives_a_streams_rows_and_being_cut_and_joined(every_form):
    manifest = Manifest(name="m", version=1, kind="tcn", settings={}, dataset="d", phases=["a", "b"])
    layout = msgpack.unpackb(msgpack.packb(layout_of(every_form)))
    assert from_rows(to_rows(every_form, layout), layout, manifest).samples() == every_form.samples()
    assert Timeline.join([every_form[:1], every_form[1:]]).samples() == every_form.samples()
    for name, output in join_outputs([(2, {}), (3, every_form.outputs)]).items():
        assert output.tolist() == [None, None, *every_form.outputs[name].tolist()]


def test_an_output_must_be_declared():
    with pytest.raises(ValueError, match="Declare smoke"):
        replace(TIMELINE, outputs={"smoke": TOOLS})


def test_the_table_has_nulls_where_the_timeline_has_no_value(lake):
    slot = lake.samples.slot(PREDICTIONS, "d", "v", "f", "m@1")
    lake.samples.commit(PREDICTIONS, [slot.write([prediction_columns(TIMELINE, np.arange(3))])])
    rows = lake.sql("SELECT phase, confidence, probabilities, tools['=Bag'] FROM predictions ORDER BY time_s")
    assert [tuple(row.values()) for row in rows.to_pylist()] == [
        (None, None, None, None),
        ("b", 0.75, [0.25, 0.75], 1),
        ("b", None, None, 0),
    ]
    assert read_scores(lake.samples.all(PREDICTIONS)[0], "tools").tolist() == TOOLS.tolist()


@given(st.lists(st.tuples(st.sampled_from([0, 1, UNLABELLED]), st.integers(0, 6)), min_size=1))
def test_average_precision_equals_scikit_learns_with_ties(samples):
    presence, scores = np.array(samples, float).T
    known = presence != UNLABELLED
    expected = average_precision_score(presence[known], scores[known]) if 1 in presence else None
    assert average_precision(presence, scores) == pytest.approx(expected)


@pytest.fixture
def spotting(spotting_lake, tmp_path):
    return copy_of(spotting_lake, tmp_path)


def spotted(lake, video_id):
    """The tools, and the scores that the released layout of a feature vector gives them."""
    tools = lake.dataset("phantom").tools
    vectors = matrix(lake.current(FEATURES, "phantom", "spots@1")[video_id].read()["vector"])
    return tools, expit(vectors[:, : len(tools)])


def assert_tools(said, tools, scores):
    """Other batch sizes round differently in bf16, so they are only close."""
    np.testing.assert_allclose([[sample[tool] for tool in tools] for sample in said], scores, atol=0.05)


def test_files_and_streams_in_this_process_give_the_spotters_tools(spotting_lake, phantom_folder, tmp_path):
    video, (tools, scores) = phantom_folder / "videos/eye05.mp4", spotted(spotting_lake, "eye05")
    model = load_model("on-spots", spotting_lake)
    timeline = model.predict(video)
    assert_tools(timeline.outputs["tools"].tolist(), tools, scores)

    saved, live = model.stream().state.to_bytes(), []
    for index, jpeg in enumerate(jpegs_of(video)[:6]):
        # The second push leaves a gap, which is filled from the saved encoding.
        for time_s in (3 * index, 3 * index + 2.5):
            stream = model.stream(StreamState.from_bytes(saved))
            answer, saved = stream.push(jpeg, time_s), stream.state.to_bytes()
        live.append(answer.tools)
    assert_tools(live, tools, scores[:6])
    assert load_model("phases", spotting_lake).stream().push(jpeg, 0).tools is None

    write_timeline(timeline, tmp_path / "with/eye05.csv")
    write_timeline(replace(timeline, outputs={}), tmp_path / "without/eye05.csv")
    folders = [[Location.of(tmp_path / name)] for name in ("with", "without")]
    first, second = score_folders(folders, Location.of(phantom_folder), "strict", IngestSettings()).runs
    assert first.summary == second.summary


def test_the_server_gives_tools_to_streams_recordings_and_uploads(spotting, phantom_folder):
    video, (tools, scores) = phantom_folder / "videos/eye05.mp4", spotted(spotting, "eye05")
    jpegs = jpegs_of(video)[:10]
    with local_server(spotting, models=["on-spots"]) as url, Client(url) as client:
        with client.stream("on-spots", record_as="case") as stream:
            assert_tools([stream.push(jpeg, t).tools for t, jpeg in enumerate(jpegs)], tools, scores[:10])
            assert_tools([stream.detail().tools, client.streams()[0].tools], tools, scores[[9, 9]])
        answers = over_websocket(open_stream(url, "on-spots"), enumerate(jpegs))
        assert_tools([answer["tools"] for answer in answers], tools, scores[:10])

        upload = httpx.post(f"{url}/v1/analyses", content=video.read_bytes(), timeout=60).json()
        address = f"{url}/v1/analyses/{upload['id']}"
        wait_for(lambda: httpx.get(address).json()["status"] == "done")
        rows = list(csv.DictReader(io.StringIO(httpx.get(f"{address}/result?format=csv").text)))
        assert_tools([{tool: float(row[f"tool_{tool}"]) for tool in tools} for row in rows], tools, scores)
    [recorded] = spotting.samples.index(PREDICTIONS, "live", "on-spots@1").values()
    assert_tools(read_scores(recorded, "tools").tolist(), tools, scores[:10])
    assert len(spotting.sql("FROM tool_usage WHERE dataset = 'live' AND duration_s >= 0")) == len(tools)


def test_a_recording_saved_before_there_were_outputs_goes_on(spotting_lake, phantom_folder):
    model, jpegs = load_model("on-spots", spotting_lake), jpegs_of(phantom_folder / "videos/eye05.mp4")
    (steady := model.stream()).push(jpegs[0], 0)
    state = msgpack.unpackb(steady.state.to_bytes())
    [vector] = StreamState.from_bytes(steady.state.to_bytes()).encoding.vectors
    earlier = ("frame_index", "time_s", "phase", "since_s", "confidence", "probabilities", "graph")
    state = {name: state[name] for name in ("model", "clock", "memory", "on_screen")} | {
        "vector": msgpack.ExtType(0, msgpack.packb((vector.dtype.str, vector.shape, vector.tobytes()))),
        "answer": {name: state["answer"][name] for name in earlier},
    }
    answer = steady.state.answer
    row = np.array([model.phases.index(answer.phase), *answer.probabilities.values()], "f4")
    head = msgpack.packb(("case", msgpack.packb(state), 0, row.tobytes(), {}))
    restored = LiveStream.unpack("id", head, None, {model.manifest.id: model.manifest})
    assert (restored.timeline().names, restored.timeline().outputs) == ([answer.phase], {})
    assert model.stream(restored.state).push(jpegs[5], 5) == steady.push(jpegs[5], 5)


def test_tool_usage_counts_the_samples_above_a_half(spotting_lake):
    tools, scores = spotted(spotting_lake, "eye05")
    rows = spotting_lake.sql("FROM tool_usage WHERE video_id = 'eye05'").to_pylist()
    columns = ("source", "duration_s", "appearances", "first_start_s", "last_end_s", "partial")
    expected = {}
    for tool, seen in zip(tools, scores.T > 0.5, strict=True):
        times_s = np.flatnonzero(seen)
        ends = (times_s[0], times_s[-1] + 1) if seen.any() else (None, None)
        expected[tool] = ("on-spots@1", seen.sum(), sum(key for key, _ in groupby(seen)), *ends, False)
    assert {row["tool"]: tuple(map(row.get, columns)) for row in rows} == expected
    assert len(rows) == len(tools) and any(row["duration_s"] for row in rows)


def test_evaluate_gives_scikit_learns_average_precision_and_says_what_the_spotter_has_seen(spotting):
    videos, labels = [v.video_id for v in spotting.videos("phantom")], spotting.labels.read("phantom")
    tools = spotting.dataset("phantom").tools
    scores = np.concatenate([spotted(spotting, video)[1] for video in videos])
    times_s = {video.video_id: np.arange(video.frame_count) for video in spotting.videos("phantom")}
    present = np.concatenate([tool_presence(labels[video], times_s[video], tools) for video in videos])
    known = present != UNLABELLED
    expected = {
        tool: average_precision_score(present[known[:, n], n], scores[known[:, n], n])
        for n, tool in enumerate(tools)
        if 1 in present[:, n]
    }
    result = score_model(spotting, "on-spots", split="all")
    per_tool = result.figures["models"][0]["per_tool"]
    assert {tool: per_tool[tool]["average_precision"] for tool in expected} == pytest.approx(
        expected, abs=1e-4
    )
    assert result.summary["tool_map"] == pytest.approx(np.mean(list(expected.values())), abs=1e-4)
    assert any("spotter spots@1 learnt from" in warning for warning in result.figures["warnings"])
    assert not score_model(spotting, "on-spots").figures["warnings"]
    stored = spotting.sql("FROM metrics WHERE metric = 'tool_map' AND split = 'all' AND video_id IS NULL")
    assert stored["value"].to_pylist() == [result.summary["tool_map"]]

    pair = [[spotting.models.get(name)] for name in ("phases", "on-spots")]
    both = describe(score_models(spotting, pair, "phantom", "test", "strict"))
    assert "| Tool mAP | - |" in markdown(both) and "tool_map" in spreadsheet(both)

    assert not stale_scores(spotting, "phantom")
    spotting.labels.ingest("phantom", {videos[0]: replace(labels[videos[0]], tools=())})
    assert ("on-spots@1", "all", "strict") in stale_scores(spotting, "phantom")


def test_predictions_stored_without_tools_are_not_read_as_no_tools_and_are_made_again(spotting):
    [video] = (video.video_id for video in spotting.videos("phantom", "test"))
    query = (
        f"SELECT duration_s, appearances, partial FROM tool_usage WHERE video_id = '{video}' ORDER BY tool"
    )
    before = spotting.sql(query)
    forget_tools(spotting, video)
    assert spotting.sql(query).to_pylist() == len(before) * [
        {"duration_s": None, "appearances": None, "partial": True}
    ]
    result = score_model(spotting, "on-spots")
    assert "tool_map" not in result.summary and "stored without tools" in result.figures["warnings"][0]
    everything = list(spotting.frames("phantom"))
    assert extract_predictions(spotting, "phantom", spotting.models.get("on-spots"), everything).computed == [
        video
    ]
    assert spotting.sql(query) == before
