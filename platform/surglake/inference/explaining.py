"""Why a graph model answered as it did: at a moment of a video, of the lake, or of a live stream."""

import math

import numpy as np
import torch

from surglake.bundle import Bundle
from surglake.graphs.descriptor import describe
from surglake.graphs.explanation import Edge, Explanation, Node
from surglake.graphs.importance import weigh_window
from surglake.graphs.stored import read_graphs
from surglake.inference.graph_network import HISTORY
from surglake.inference.loading import loaded
from surglake.inference.recognizer import Recognizer, RecognizerState
from surglake.lake import Lake
from surglake.storage import Location
from surglake.video import first_sample_from, probe, sample_jpegs
from surglake.video.grid import ROUNDING_S
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.tables import SCENE_GRAPHS


def explain_video(model: Bundle, video: Location, time_s: float, phase: str | None = None) -> Explanation:
    """Only the frames of that moment's window are segmented. `phase` defaults to the most probable one."""
    from surglake.inference.phase_model import check_reads_video
    from surglake.inference.segmenter import Segmenter

    builder, sampling = _recognizer(model).network.builder, model.manifest.sampling
    check_reads_video(model.manifest)
    samples = _reach(model, time_s, first_sample_from(probe(video).duration_s, sampling.fps))
    segmenter = loaded(Segmenter, model.parents["segmenter"])
    history = _recognizer(model).network.initial_state()[HISTORY].numpy()
    for sample in sample_jpegs(video, sampling, samples):
        if (lag := samples[-1] - sample.frame_index) % builder.dilation == 0:
            history[-1 - lag] = describe(
                segmenter.graphs([sample.jpeg]), builder.class_count, builder.embedding_width
            )
    return _explain(model, history, samples[-1] / sampling.fps, phase)


def explain_stored(
    lake: Lake, model: Bundle, dataset: str, video_id: str, time_s: float, phase: str | None = None
) -> Explanation:
    """From the graphs in the lake, with no video file."""
    builder = _recognizer(model).network.builder
    stored = lake.current(SCENE_GRAPHS, dataset, model.manifest.inputs[SCENE_GRAPHS.name]).get(video_id)
    if stored is None:
        raise SurglakeError(
            f"{dataset!r} has no current scene graphs of {video_id!r} for {model.id}: "
            f"run `surglake predict --dataset {dataset} --model {model.id}`"
        )
    # Ground-truth masks may cover only some samples, so rows are found by their index.
    indices = stored.read(["frame_index"])["frame_index"].to_numpy()
    row = np.searchsorted(indices, _reach(model, time_s, indices[-1] + 1).stop) - 1
    if row < 0:
        raise UsageError(f"{video_id} has no scene graph at or before {time_s:g} s")
    first = np.searchsorted(indices, indices[row] - builder.span + 1)
    history = _recognizer(model).network.initial_state()[HISTORY].numpy()
    history[indices[first : row + 1] - indices[row] - 1] = describe(
        read_graphs(stored, int(first), int(row) + 1), builder.class_count, builder.embedding_width
    )
    return _explain(model, history, int(indices[row]) / model.manifest.sampling.fps, phase)


def explain_state(
    model: Bundle, state: RecognizerState, time_s: float, phase: str | None = None
) -> Explanation:
    """A stream's latest answer, given at `time_s`. It changes nothing, so it may run beside the stream."""
    _recognizer(model)
    return _explain(model, state.tensors[HISTORY].numpy(), time_s, phase)


def _recognizer(model: Bundle) -> Recognizer:
    if model.manifest.kind != "gcn":
        raise UsageError(f"{model.id} is a {model.manifest.kind}: only graph models (gcn) can be explained")
    return loaded(Recognizer, model)


def _reach(model: Bundle, time_s: float, sample_count: int) -> range:
    """The samples from the start of the window to the one on show at `time_s`."""
    fps = model.manifest.sampling.fps
    if not 0 <= time_s < sample_count / fps:
        raise UsageError(f"{time_s:g} s is outside the video, which runs from 0 to {sample_count / fps:g} s")
    stop = min(math.floor((time_s + ROUNDING_S) * fps) + 1, sample_count)
    return range(max(0, stop - _recognizer(model).network.builder.span), stop)


def _explain(model: Bundle, history: np.ndarray, time_s: float, phase: str | None) -> Explanation:
    manifest, network = model.manifest, _recognizer(model).network
    if phase is not None and phase not in manifest.phases:
        raise UsageError(f"{model.id} has no phase {phase!r} (phases: {', '.join(manifest.phases)})")
    descriptors, rows = torch.from_numpy(history), network.builder.rows(torch.tensor([len(history) - 1]))
    probabilities = network.classify(descriptors, rows)[0].softmax(0)
    phase_id = int(probabilities.argmax()) if phase is None else manifest.phases.index(phase)
    window = network.builder.build(descriptors, rows)
    found = weigh_window(network.gcn, window, phase_id)

    step_s = network.builder.dilation / manifest.sampling.fps
    nodes = [
        Node(class_id, manifest.classes[class_id], lag * step_s, importance)
        for class_id, lag, importance in zip(
            window.class_ids.tolist(), window.lags.tolist(), found.nodes.tolist(), strict=True
        )
    ]
    edges = [
        Edge(nodes[a].class_name, nodes[a].seconds_ago, nodes[b].class_name, nodes[b].seconds_ago, importance)
        for (a, b), importance in zip(found.edge_index.T.tolist(), found.edges.tolist(), strict=True)
    ]
    return Explanation(
        model.id,
        time_s,
        manifest.phases[phase_id],
        float(probabilities[phase_id]),
        sorted(nodes, key=lambda node: -node.importance),
        sorted(edges, key=lambda edge: -edge.importance),
    )
