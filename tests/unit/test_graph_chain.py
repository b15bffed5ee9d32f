"""The graph chain on synthetic surgeries, through predicted masks."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from surglake import load_model
from surglake.extraction.graphs import extract_graphs
from surglake.extraction.masks import extract_masks
from surglake.graphs.descriptor import describe
from surglake.graphs.picture import draw_explanation
from surglake.inference import importance
from surglake.inference.encoding import Encoding
from surglake.inference.explaining import explain_state, explain_stored, explain_video
from surglake.inference.recognizer import Recognizer
from surglake.kinds.gcn import GcnSettings, build
from surglake.lake import Lake
from surglake.lake.samples import matrix
from surglake.models.protocols import split_states, stack_states
from surglake.models.runtime import dump_tensors
from surglake.models.temporal.context import NoContext
from surglake.models.temporal.graph_network import RECENT, GraphEnsemble
from surglake.phantom import LOOK_ALIKES, PHASE_TOOLS, write_phantom
from surglake.storage import Location
from surglake_cli.app import app
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.tables import PREDICTIONS
from tests.graph_chain import deletion_trials, extract, held_out_accuracy, load, train
from tests.graph_references import random_graphs

PRESETS = ["tiny", pytest.param("default", marks=pytest.mark.acceptance)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_phantom(tmp_path_factory.mktemp("graphs") / "phantom", size=(128, 96), fps=1)


@pytest.fixture(scope="module")
def segmented(folder):
    lake = load(Lake(folder.parent / "lake"), folder)
    extract(lake, train(lake, "segmenter", "masks"))
    return lake


@pytest.fixture(scope="module")
def model(segmented):
    return train(segmented, "gcn", "tiny")


@pytest.mark.parametrize("preset", PRESETS)
def test_the_dynamic_graph_beats_the_static_one_on_held_out_videos(segmented, preset):
    dynamic = held_out_accuracy(segmented, train(segmented, "gcn", preset, preset))
    static = held_out_accuracy(
        segmented, train(segmented, "gcn", f"{preset}-static", preset, window=1, calibrate=False)
    )
    print(f"dynamic {dynamic:.3f}, static {static:.3f}")
    assert dynamic >= 0.9
    assert dynamic - static >= 0.1


@pytest.mark.parametrize("preset", PRESETS)
def test_deleting_top_nodes_hurts_more_than_deleting_random_ones(segmented, preset):
    (whole, top, drawn), top_classes = deletion_trials(
        segmented, train(segmented, "gcn", preset, preset), "eye10"
    )
    print(f"whole {whole:.3f}, without top {top:.3f}, without random {drawn:.3f}", top_classes)
    assert top < drawn - 0.2
    decided_by_tool = set(PHASE_TOOLS) - {phase for pair in LOOK_ALIKES for phase in pair}
    assert all(PHASE_TOOLS[phase] in top_classes[phase] for phase in decided_by_tool)


def test_predict_agrees_with_the_lake_and_a_second_extraction_does_nothing(folder, segmented, model):
    held_out_accuracy(segmented, model)
    stored = matrix(segmented.current(PREDICTIONS, "phantom", model.id)["eye11"].read()["probabilities"])
    timeline = load_model(model.id, segmented).predict(folder / "videos/eye11.mp4")
    assert (timeline.probabilities.argmax(1) == stored.argmax(1)).mean() >= 0.99
    for step in (extract_masks, extract_graphs):
        report = step(segmented, "phantom", model.parents["segmenter"])
        assert (len(report.computed), len(report.unchanged)) == (0, 12)


@pytest.mark.parametrize("history", [False, True])
@pytest.mark.parametrize(("steps", "dilation"), [(1, 3), (4, 1), (5, 3)])
@torch.no_grad()
def test_interleaved_streams_equal_whole_videos_in_a_state_of_fixed_size(steps, dilation, history):
    torch.manual_seed(0)
    ours = {"architecture": "residual", "history": True} if history else {}
    settings = GcnSettings(window=steps, dilation=dilation, widths=(16, 8), **ours)
    network = GraphEnsemble(NoContext(0), [build(settings, 5, 2, 4, 0.5) for _ in range(2)], 4).eval()
    videos = [torch.from_numpy(describe(random_graphs(seed, 40, 5, 2), 5, 2)) for seed in range(2)]
    state, early, both = stack_states([network.initial_state()]), torch.empty(7, 4), torch.empty(33, 2, 4)
    for t in range(7):
        early[t], state = network.step(videos[0][t : t + 1], state)
    state = stack_states([*split_states(state, 1), network.initial_state()])
    for t in range(33):
        both[t], state = network.step(torch.stack([videos[0][t + 7], videos[1][t]]), state)
    # A step cannot see later samples, so this also shows that the whole-video form is causal.
    torch.testing.assert_close(torch.cat([early, both[:, 0]]), network(videos[0])[0], atol=1e-4, rtol=0)
    torch.testing.assert_close(both[:, 1], network(videos[1])[0, :33], atol=1e-4, rtol=0)
    assert all(state[name].shape[1:] == start.shape for name, start in network.initial_state().items())


def test_a_file_the_lake_and_a_stream_are_explained_alike_even_at_once(folder, segmented, model):
    loaded, video = load_model(model.id, segmented), Location.of(folder / "videos/eye11.mp4")
    state = loaded.recognizer.start()
    for sample in Encoding.join(list(loaded.encode_video(video)))[:21].samples():
        decision = loaded.recognizer.step([state], sample, np.zeros(1))
    reported = model.manifest.phases[decision.phase_ids[0]]
    with ThreadPoolExecutor(3) as threads:
        jobs = [
            threads.submit(explain_video, model, video, 20.6),
            threads.submit(explain_stored, segmented, model, "phantom", "eye11", 20.6),
            threads.submit(explain_state, model, state, 20.0, reported),
        ]
    first, *others = (job.result() for job in jobs)
    assert (first.time_s, first.phase) == (20, reported)
    assert first.confidence == pytest.approx(decision.probabilities[0, decision.phase_ids[0]], abs=0.01)
    assert {node.seconds_ago for node in first.nodes} == set(range(0, 21, 3))

    def weights(explanation):
        return {(node.class_name, node.seconds_ago): node.importance for node in explanation.nodes}

    for other in others:
        assert weights(other) == pytest.approx(weights(first), abs=0.05)


def test_a_held_phase_is_the_one_explained(folder, segmented, model, monkeypatch):
    network = Recognizer(model).network
    assert network.temperature != 1 and network.switch_costs.any()
    network.switch_costs.fill_(1e9)  # It never leaves the first phase, long after that has left the window.
    weights = dump_tensors(network.state_dict())
    stubborn = segmented.models.register(model.manifest.model_copy(update={"name": "stubborn"}), weights)
    video = Location.of(folder / "videos/eye11.mp4")
    timeline = load_model(stubborn.id, segmented).predict(video)
    monkeypatch.setitem(importance._SEARCH, "epochs", 1)
    last_s = timeline.times_s[-1]
    for found in (
        explain_video(stubborn, video, last_s),
        explain_stored(segmented, stubborn, "phantom", "eye11", last_s),
    ):
        assert (found.phase, found.most_probable) == (timeline.names[-1], "OvdAspiration")
        assert found.phase == "Incision" and found.headline.endswith("favours OvdAspiration")
        assert found.confidence == pytest.approx(timeline.confidence[-1], abs=0.01)


def test_windows_with_no_node_or_no_edge_are_explained_and_drawn(model):
    state = Recognizer(model).start()
    empty = explain_state(model, state, 0, "Incision")
    state.tensors[f"1/{RECENT}"][-1, 0] = 1
    lone = explain_state(model, state, 0, "Incision")
    assert (empty.nodes, empty.edges, lone.edges) == ([], [], [])
    assert [node.class_name for node in lone.nodes] == ["Pupil"]
    odd = replace(lone, phase=r"$\nonsense$", nodes=[replace(lone.nodes[0], class_name=r"$\nonsense$")])
    for explanation in (empty, odd):
        assert Image.open(BytesIO(draw_explanation(explanation))).format == "PNG"


def test_the_explain_command(folder, segmented, model, tmp_path):
    def run(*words):
        arguments = ["explain", *map(str, words), "--model", model.id, "--lake", str(segmented.root)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    video, picture = folder / "videos/eye10.mp4", tmp_path / "new/why.PNG"
    result = json.loads(run(video, "--at", 4, "--json", "--out", picture).stdout)
    assert result["phase"] == "Incision"
    assert set(result["nodes"][0]) == {"class_id", "class_name", "seconds_ago", "importance"}
    assert [edge["importance"] for edge in result["edges"]] == sorted(
        (e["importance"] for e in result["edges"]), reverse=True
    )
    assert Image.open(picture).format == "PNG"
    assert run("eye10", "--dataset", "phantom", "--at", 4, "--phase", "Implantation").stdout.startswith(
        "Implantation (0%)"
    )
    for words, cause in [
        (("--at", -1), "outside the video"),
        (("--at", 500), "outside the video"),
        (("--at", "nan"), "outside the video"),
        (("--at", 1, "--phase", "Lunch"), "no phase 'Lunch'"),
        (("--at", 1, "--out", "why.txt"), "end the name"),
    ]:
        with pytest.raises(UsageError, match=cause):
            run(video, *words)


def test_another_window_needs_no_extraction_and_embeddings_need_mask2former(segmented):
    network = Recognizer(train(segmented, "gcn", "short", "dsg", window=5, dilation=2, epochs=1)).network
    assert network.members[0].builder.span == 9
    assert network.temperature == 1 and not network.switch_costs.any()  # As in the paper.
    with pytest.raises(UsageError, match="Only a mask2former"):
        train(segmented, "gcn", "embedded", embedding=True)


def test_windows_are_not_made_of_scattered_masks(lake, tmp_path):
    load(lake, write_phantom(tmp_path / "sparse", 3, 16, size=(64, 48), fps=1, mask_every_s=4))
    with pytest.raises(SurglakeError, match="surglake extract graphs"):
        train(lake, "gcn", "dynamic")
    extract(lake, None)
    with pytest.raises(SurglakeError, match="window needs them all"):
        train(lake, "gcn", "dynamic")
    static = train(lake, "gcn", "static", window=1, epochs=1)
    with pytest.raises(UsageError, match="cannot read a video"):
        explain_video(static, Location.of(tmp_path / "sparse/videos/eye01.mp4"), 1)
    assert explain_stored(lake, static, "phantom", "eye03", 9).time_s == 8
