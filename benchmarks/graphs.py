"""The graph chain against the plain ways: mask to graph, a GCN epoch, frames to graphs, and one live frame.

python -m benchmarks.graphs [FOLDER]    FOLDER keeps the lake and its trained models for the next run.
"""

import copy
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from surglake import Lake, load_model
from surglake.graphs.descriptor import describe
from surglake.graphs.static import graph_from_mask
from surglake.graphs.stored import decode_mask, encode_mask
from surglake.graphs.windows import WindowBuilder
from surglake.inference.graph_network import GraphNetwork
from surglake.inference.segmenter import Segmenter, build_segmenter
from surglake.models.gcn_geometric import GeometricGcn
from surglake.models.pixels import decode
from surglake.models.runtime import with_weights
from surglake.models.segmenters.output import normalise
from surglake.phantom import write_phantom
from surglake_schemas.settings.gcn import GcnSettings
from surglake_schemas.settings.segmenter import SegmenterSettings
from surglake_schemas.tables import GROUND_TRUTH, MASKS
from tests.graph_chain import extract, load, train
from tests.graph_references import graph_by_dilation, plain_window, static_parts


def timed(job, repeats=1):
    """The shortest time in seconds, and the result."""
    times_s = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = job()
        times_s.append(time.perf_counter() - started)
    return min(times_s), result


def mask_to_graph(masks):
    our_s, graphs = timed(lambda: [graph_from_mask(mask) for mask in masks], 3)
    their_s, expected = timed(lambda: [graph_by_dilation(mask) for mask in masks], 3)
    for graph, (nodes, edges) in zip(graphs, expected, strict=True):
        assert graph.areas_px.tolist() == [area for area, _, _ in nodes.values()]
        assert list(zip(graph.edges_a, graph.edges_b, strict=True)) == edges
    ours, theirs = (1000 * seconds / len(masks) for seconds in (our_s, their_s))
    print(f"CaDIS mask to graph: {ours:.2f} ms, dilation {theirs:.1f} ms: {theirs / ours:.0f}x")
    return graphs


class PlainWindows(torch.utils.data.Dataset):
    def __init__(self, graphs, builder, targets):
        self.parts = [static_parts(graph, builder) for graph in graphs]
        self.builder, self.targets = builder, targets

    def __len__(self):
        return len(self.parts)

    def __getitem__(self, end):
        return Data(*plain_window(self.parts, end, self.builder), y=self.targets[end])


def gcn_epoch(real_graphs, count):
    """Each real graph is held for ten samples."""
    torch.manual_seed(0)
    graphs = [real_graphs[index // 10 % len(real_graphs)] for index in range(count)]
    builder, targets = WindowBuilder(17), torch.arange(count) // 10 % 19
    untrained = GraphNetwork(builder, 19, GcnSettings().widths)
    order, plain = torch.randperm(count).split(64), PlainWindows(graphs, builder, targets)

    def epoch(losses):
        network = copy.deepcopy(untrained)
        optimizer, history = torch.optim.Adam(network.parameters(), 1e-3, fused=True), []
        for loss in losses(network):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            history.append(loss.item())
        return history

    def ours(network):
        descriptors = torch.from_numpy(describe(graphs, 17))
        for ends in order:
            yield F.cross_entropy(network.classify(descriptors, builder.rows(ends)), targets[ends])

    def theirs(network):
        gcn = GeometricGcn(network.gcn)
        for batch in DataLoader(plain, batch_sampler=[ends.tolist() for ends in order]):
            yield F.cross_entropy(gcn(batch.x, batch.edge_index, batch.batch, batch.num_graphs), batch.y)

    (our_s, our_losses), (their_s, their_losses) = (timed(lambda f=f: epoch(f), 2) for f in (ours, theirs))
    np.testing.assert_allclose(our_losses[:5], their_losses[:5], rtol=1e-3)
    print(f"GCN epoch, {count} windows: {our_s:.2f} s, GCNConv {their_s:.2f} s: {their_s / our_s:.1f}x")


@torch.inference_mode()
def frames_to_graphs(bundle, jpegs):
    """Both sides store each mask as a PNG; ours also reads it back, as `extract graphs` does."""
    segmenter, manifest = Segmenter(bundle), bundle.manifest
    settings, size = (
        SegmenterSettings(**manifest.settings),
        (manifest.network["height_px"], manifest.network["width_px"]),
    )
    eager = with_weights(build_segmenter(settings, len(manifest.classes)), bundle.read_weights())

    def batches(count):
        return (jpegs[first : first + count] for first in range(0, len(jpegs), count))

    def ours():
        masks = [mask for batch in batches(segmenter.batch_size) for mask in segmenter.masks(batch)[0]]
        return masks, [graph_from_mask(decode_mask(encode_mask(mask))) for mask in masks]

    def theirs():
        masks = []
        for batch in batches(4):
            scores = eager(normalise(decode(batch, size)).contiguous()).scores
            masks += list(F.interpolate(scores, (480, 854), mode="bilinear").argmax(1).byte().numpy())
        return masks, [(encode_mask(mask), graph_by_dilation(mask)) for mask in masks]

    (our_s, (our_masks, _)), (their_s, (their_masks, _)) = timed(ours, 2), timed(theirs, 2)
    agreement = np.mean(np.equal(our_masks, their_masks))
    assert agreement > 0.99
    print(
        f"854x480 frames to graphs: {len(jpegs) / our_s:.0f} a second, eager fp32 and dilation "
        f"{len(jpegs) / their_s:.1f}: {their_s / our_s:.1f}x; {agreement:.2%} of pixels agree"
    )


def live_frame(model, jpegs):
    state, times_s = model.recognizer.start(), []
    for jpeg in jpegs * 3:
        times_s.append(timed(lambda jpeg=jpeg: model.recognizer.step([state], model.encode([jpeg])[0]))[0])
    print(f"One live 854x480 JPEG to a phase, full window: {1000 * np.median(times_s[90:]):.0f} ms")


def prepare(folder):
    lake = load(Lake(folder / "lake"), Path(os.environ["SURGLAKE_TEST_DATA"], "cadis-masks"), "cadis")
    if not (folder / "phantom").exists():
        write_phantom(folder / "phantom", 3, 48, size=(854, 480), fps=1)
    load(lake, folder / "phantom")
    extract(lake, train(lake, "segmenter", "light", "default", epochs=1, batch_size=4))
    train(lake, "gcn", "graph", "default", epochs=1)
    return lake


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lake = prepare(Path(sys.argv[1] if sys.argv[1:] else scratch))
        stored = lake.current(MASKS, "cadis", GROUND_TRUTH).values()
        graphs = mask_to_graph(
            [decode_mask(png) for rows in stored for png in rows.read()["png"].to_pylist()]
        )
        gcn_epoch(graphs, 1280)
        model, jpegs = load_model("graph", lake), lake.frames("phantom")["eye03"].read()["jpeg"].to_pylist()
        frames_to_graphs(model.bundle.parents["segmenter"], jpegs)
        live_frame(model, jpegs)
