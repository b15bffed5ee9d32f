"""Why a graph model answered as it did: at a moment of a video, of the lake, or of a live stream."""

import math

import numpy as np
import torch

from surglake.bundle import Bundle
from surglake.graphs.explanation import Edge, Explanation, Node
from surglake.graphs.windows import Windows
from surglake.inference.encoding import Encoding, from_graphs
from surglake.inference.importance import weigh_window
from surglake.inference.model_cache import loaded
from surglake.inference.recognizer import Recognizer, RecognizerState
from surglake.lake import Lake
from surglake.lake.stored_graphs import read_graphs
from surglake.models.protocols import stack_states
from surglake.models.temporal.graph_network import GraphNetwork
from surglake.storage import Location
from surglake.video import first_sample_from, probe, sample_jpegs
from surglake.video.finder import PictureFinder
from surglake.video.grid import ROUNDING_S
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.tables import SCENE_GRAPHS


def explain_video(model: Bundle, video: Location, time_s: float, phase: str | None = None) -> Explanation:
    """`phase` defaults to the one that `predict` reports. Only the frames that bear on it are segmented."""
    from surglake.inference.phase_model import check_reads_video
    from surglake.inference.segmenter import Segmenter

    builder, sampling = _network(model, phase).builder, model.manifest.sampling
    check_reads_video(model.manifest)
    last = sample_at(model, time_s, first_sample_from(probe(video).duration_s, sampling.fps))
    first = _first_needed(model, last, phase)
    step = 1 if _needs_the_past(model, phase) else builder.dilation
    segmenter = loaded(Segmenter, model.parents["segmenter"])
    descriptors = np.zeros((last + 1 - first, builder.descriptor_width), np.float32)
    finder = PictureFinder() if model.finds_picture else None
    # Where the picture lies depends on every frame before.
    for index, sample_s, jpeg in sample_jpegs(
        video, sampling, range(0 if finder else first, last + 1), tone_map=model.manifest.tone_maps
    ):
        views = [finder.see(jpeg, sample_s)] if finder else None
        if index >= first and (last - index) % step == 0:
            graphs = segmenter.graphs([jpeg], views)
            descriptors[index - first] = from_graphs(model.manifest, graphs).vectors
    return _explain(model, descriptors, last / sampling.fps, phase)


def explain_stored(
    lake: Lake, model: Bundle, dataset: str, video_id: str, time_s: float, phase: str | None = None
) -> Explanation:
    """From the graphs in the lake, with no video file."""
    builder = _network(model, phase).builder
    stored = lake.current(SCENE_GRAPHS, dataset, model.manifest.inputs[SCENE_GRAPHS.name]).get(video_id)
    if stored is None:
        raise SurglakeError(
            f"{dataset!r} has no current scene graphs of {video_id!r} for {model.id}: "
            f"run `surglake predict --dataset {dataset} --model {model.id}`"
        )
    # Ground-truth masks may cover only some samples, so rows are found by their index.
    indices = stored.read(["frame_index"])["frame_index"].to_numpy()
    row = int(np.searchsorted(indices, sample_at(model, time_s, indices[-1] + 1), "right")) - 1
    if row < 0:
        raise UsageError(f"{video_id} has no scene graph at or before {time_s:g} s")
    if builder.steps > 1 and indices[row] != row:
        raise SurglakeError(
            f"Only some samples of {video_id} have a scene graph, and a window needs them all"
        )
    graphs = read_graphs(stored, _first_needed(model, row, phase), row + 1)
    descriptors = from_graphs(model.manifest, graphs).vectors
    return _explain(model, descriptors, int(indices[row]) / model.manifest.sampling.fps, phase)


def explain_state(model: Bundle, state: RecognizerState, time_s: float, phase: str) -> Explanation:
    """A stream's latest window, at `time_s`. It changes nothing, so it may run beside the stream."""
    _network(model, phase)
    window = loaded(Recognizer, model).network.windows_in(stack_states([state.tensors]))
    return _explain_window(model, window, time_s, model.manifest.phases.index(phase))


def _network(model: Bundle, phase: str | None) -> GraphNetwork:
    """Refuses what cannot be explained."""
    manifest = model.manifest
    if not manifest.is_graph_model:
        raise UsageError(
            f"{model.id} is a {manifest.kind}: only graph models (gcn) have nodes and edges to show"
        )
    check_phase(model, phase)
    network: GraphNetwork = loaded(Recognizer, model).network.members[0]
    return network


def check_phase(model: Bundle, phase: str | None) -> None:
    if phase is not None and phase not in (phases := model.manifest.phases):
        raise UsageError(f"{model.id} has no phase {phase!r} (phases: {', '.join(phases)})")


def sample_at(model: Bundle, time_s: float, sample_count: int) -> int:
    fps = model.manifest.sampling.fps
    if not 0 <= time_s < sample_count / fps:
        raise UsageError(f"{time_s:g} s is outside the video, which runs from 0 to {sample_count / fps:g} s")
    return min(math.floor((time_s + ROUNDING_S) * fps), sample_count - 1)


def _needs_the_past(model: Bundle, phase: str | None) -> bool:
    """The classes' history depends on every earlier sample, and so does the phase that a decoder reports."""
    settings = model.manifest.settings
    return bool(settings.get("history") or (phase is None and settings["calibrate"]))


def _first_needed(model: Bundle, last: int, phase: str | None) -> int:
    return 0 if _needs_the_past(model, phase) else max(0, last + 1 - _network(model, phase).builder.span)


def _explain(model: Bundle, descriptors: np.ndarray, time_s: float, phase: str | None) -> Explanation:
    """The window that ends with the last of `descriptors`."""
    manifest, recognizer, network = model.manifest, loaded(Recognizer, model), _network(model, phase)
    phase_id = (
        manifest.phases.index(phase) if phase else recognizer.run([Encoding(descriptors)]).phase_ids[-1]
    )
    [(window, _)] = network.windows_of(torch.from_numpy(descriptors), len(descriptors) - 1)
    return _explain_window(model, window, time_s, phase_id)


def _explain_window(model: Bundle, window: Windows, time_s: float, phase_id: int) -> Explanation:
    manifest, ensemble = model.manifest, loaded(Recognizer, model).network
    probabilities = ensemble.classify(window, 1)[0].softmax(0)
    found = weigh_window([member.gcn for member in ensemble.members], window, phase_id)
    nodes = [
        Node(class_id, manifest.classes[class_id], age / manifest.sampling.fps, importance)
        for class_id, age, importance in zip(
            window.class_ids.tolist(), window.ages.tolist(), found.nodes.tolist(), strict=True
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
        manifest.phases[int(probabilities.argmax())],
    )
