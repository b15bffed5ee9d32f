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
from surglake.timeline import phase_ids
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


def deletion_trials(lake, model, video_id):
    """Mid-way through each phase: its probability as it is, without the top tenth of nodes, and without a
    random tenth; and the classes of the top tenth."""
    network, source = (
        Recognizer(model).network.members[0],
        video_inputs(lake, "phantom", model.manifest.inputs)[video_id],
    )
    builder, descriptors = network.builder, torch.from_numpy(source.load(model.manifest))
    truth, rng = phase_ids(source.labels, source.grid()[1], model.manifest.phases), np.random.default_rng(0)

    def without(nodes, rows, window, phase_id):
        slots = descriptors.clone().view(len(descriptors), builder.class_count, -1)
        samples, classes = rows[0][window.lags[nodes]], window.class_ids[nodes]
        slots[samples, classes] = slots[samples, :, classes] = 0
        return network.classify(slots.flatten(1), rows)[0].softmax(0)[phase_id].item()

    probabilities, top_classes = [], {}
    for phase_id, phase in enumerate(model.manifest.phases):
        rows = builder.rows(torch.tensor([int(np.median(np.flatnonzero(truth == phase_id)))]))
        window = builder.build(descriptors, rows)
        ranked = weigh_window(network.gcn, window, phase_id).nodes.argsort(descending=True)
        top = ranked[: max(3, len(ranked) // 10)]
        drawn = [without(rng.permutation(len(ranked))[: len(top)], rows, window, phase_id) for _ in range(10)]
        probabilities.append(
            [*(without(nodes, rows, window, phase_id) for nodes in (top[:0], top)), np.mean(drawn)]
        )
        top_classes[phase] = {model.manifest.classes[class_id] for class_id in window.class_ids[top]}
    return np.mean(probabilities, axis=0), top_classes
