"""The steps of the graph chain without Ray, for tests."""

import numpy as np
import torch

from surglake.extraction.features import extract_features
from surglake.extraction.graphs import extract_graphs
from surglake.extraction.masks import extract_masks
from surglake.extraction.predictions import extract_predictions
from surglake.inference.importance import weigh_window
from surglake.inference.inputs import video_inputs
from surglake.inference.recognizer import Recognizer
from surglake.ingestion import ingest
from surglake.storage import Location
from surglake.timeline import UNLABELLED, phase_ids
from surglake.training import runs
from surglake.training.plan import Request, make_plan
from surglake_schemas.settings.ingest import IngestSettings


def load(lake, folder, dataset="phantom", **settings):
    assert ingest(lake, Location.of(folder), dataset, IngestSettings(**settings)).ok
    return lake


def train(lake, kind, name, preset="tiny", dataset="phantom", segmenter=None, **settings):
    parents = {"segmenter": segmenter} if segmenter else {}
    return runs.train(lake, make_plan(lake, Request(kind, dataset, name, preset, settings, parents)))


def extract(lake, segmenter, dataset="phantom"):
    assert segmenter is None or not extract_masks(lake, dataset, segmenter).failed
    assert not extract_graphs(lake, dataset, segmenter).failed


def rebuild(lake, ablation):
    def prepare(part):
        model = runs.train(lake, make_plan(lake, part)) if isinstance(part, Request) else part
        if model.manifest.role == "backbone":
            assert not extract_features(lake, ablation.dataset, model).failed
        else:
            extract(lake, model, ablation.dataset)
        return model

    return ablation.run(lake, prepare)


def held_out_accuracy(lake, model):
    videos = [video.video_id for video in lake.videos("phantom", "test")]
    assert not extract_predictions(lake, "phantom", model, videos).failed
    query = """SELECT avg((p.phase = l.phase)::INT)
               FROM predictions p JOIN phase_labels l USING (dataset, video_id)
               WHERE model = ? AND time_s >= start_s AND time_s < end_s"""
    return lake.sql(query, [model.id])[0][0].as_py()


def without_nodes(window, nodes):
    kept = torch.ones(len(window.ages), dtype=torch.bool).index_fill(0, torch.as_tensor(nodes), False)
    edge_index = (kept.cumsum(0) - 1)[window.edge_index[:, kept[window.edge_index].all(0)]]
    by_node = {k: v[kept] for k, v in window._asdict().items() if k != "edge_index" and v is not None}
    return window._replace(edge_index=edge_index, **by_node)


def deletion_trials(lake, model, video_id, dataset="phantom"):
    """Mid-way through each phase: its probability as it is, without the top tenth of nodes, and without a
    random tenth; and the classes of the top tenth."""
    members = Recognizer(model).network.members
    source = video_inputs(lake, dataset, model.manifest.inputs)[video_id]
    descriptors = torch.from_numpy(source.load(model.manifest))
    truth, rng = phase_ids(source.labels, source.grid()[1], model.manifest.phases), np.random.default_rng(0)

    def without(nodes, window, phase_id):
        logits = torch.stack([member.classify(without_nodes(window, nodes), 1)[0] for member in members])
        return logits.mean(0).softmax(0)[phase_id].item()

    probabilities, top_classes = [], {}
    for phase_id in np.unique(truth[truth != UNLABELLED]).tolist():
        samples = np.flatnonzero(truth == phase_id)
        end = int(np.quantile(samples, 0.5, method="lower"))
        [(window, _)] = members[0].windows_of(descriptors[: end + 1], end)
        ranked = weigh_window([m.gcn for m in members], window, phase_id).nodes.argsort(descending=True)
        top = ranked[: max(3, len(ranked) // 10)]
        drawn = [without(rng.permutation(len(ranked))[: len(top)], window, phase_id) for _ in range(10)]
        probabilities.append(
            [*(without(nodes, window, phase_id) for nodes in (top[:0], top)), np.mean(drawn)]
        )
        names = {model.manifest.classes[class_id] for class_id in window.class_ids[top]}
        top_classes[model.manifest.phases[phase_id]] = names
    return np.mean(probabilities, axis=0), top_classes
