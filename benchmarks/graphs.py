"""`extract graphs`, masks included, against the same segmenter in eager fp32 and a dilation for each class.

The frames are real 480p laparoscopy. The segmenter is `light`, trained briefly on the phantom.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from benchmarks.footage import write_footage
from benchmarks.measuring import measure, report, surglake
from surglake.heap import keep_freed_memory
from surglake.kinds.networks import build_network
from surglake.lake import Lake
from surglake.lake.stored_graphs import read_graphs
from surglake.masks import decode_mask, encode_mask
from surglake.models.pixels import decode
from surglake.models.runtime import with_weights
from surglake.models.segmenters.output import normalise
from surglake.phantom import write_phantom
from surglake_schemas.tables import MASKS, SCENE_GRAPHS
from tests.graph_chain import load, train
from tests.graph_references import graph_by_dilation

FOOTAGE_S, RATES_FPS, TIMED_FRAMES = 128, (2.5, 25), 64


@torch.inference_mode()
def usual(network, size, jpegs):
    """Like ours, it stores each mask as a PNG."""
    found = []
    for first in range(0, len(jpegs), 4):
        scores = network(normalise(decode(jpegs[first : first + 4], size)).contiguous()).scores
        masks = F.interpolate(scores, (480, 854), mode="bilinear").argmax(1).byte().numpy()
        found += [(encode_mask(mask), graph_by_dilation(mask)) for mask in masks]
    return [png for png, _ in found]


def compare(lake, dataset, segmenter):
    ours = surglake(lake, "extract", "graphs", "--dataset", dataset, "--model", segmenter.id)
    manifest, [frames] = segmenter.manifest, lake.frames(dataset).values()
    [masks], [graphs] = (
        lake.current(table, dataset, segmenter.id).values() for table in (MASKS, SCENE_GRAPHS)
    )
    timed = slice(None, None, len(frames) // TIMED_FRAMES)
    jpegs = frames.read(["jpeg"])["jpeg"].to_pylist()[timed]
    untrained = build_network(manifest)
    network = with_weights(untrained, segmenter.read_weights())
    size = manifest.network["height_px"], manifest.network["width_px"]
    usual(network, size, jpegs[:4])
    baseline = measure(usual, network, size, jpegs).scaled(len(frames) / len(jpegs))

    our_masks = list(map(decode_mask, masks.read(["png"])["png"].to_pylist()[timed]))
    agreement = np.mean(np.equal(our_masks, list(map(decode_mask, baseline.result))))
    assert agreement > 0.97  # On pictures so unlike its own, many pixels are near ties.
    for mask, graph in zip(our_masks, read_graphs(graphs)[timed], strict=True):
        nodes, edges = graph_by_dilation(mask)
        assert graph.areas_px.tolist() == [nodes[class_id][0] for class_id in graph.class_ids]
        kept = [edge for edge in edges if set(edge) <= set(graph.class_ids)]  # Specks make no node.
        assert list(zip(graph.edges_a, graph.edges_b, strict=True)) == kept
    note = f"{agreement:.1%} of pixels agree; the baseline is timed on {len(jpegs)} frames and scaled"
    report(f"extract masks and graphs, {len(frames)} frames, whole process", baseline, ours, note)


def main(folder):
    lake = load(Lake(folder / "lake"), write_phantom(folder / "phantom", 2, 16, size=(854, 480), fps=1))
    segmenter = train(lake, "segmenter", "light", "default", architecture="light", epochs=1, batch_size=4)
    for fps in RATES_FPS:
        video = write_footage(folder / f"at-{fps}" / f"at-{fps}.mp4", "480p", FOOTAGE_S)
        load(lake, video.parent, dataset := f"real{round(fps)}", fps=fps)
        compare(lake, dataset, segmenter)


if __name__ == "__main__":
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
