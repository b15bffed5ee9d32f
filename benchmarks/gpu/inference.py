"""Features, a live step and masks, by the code that `FeatureExtractor` and `Segmenter` run."""

import copy
import io
import runpy
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from itertools import count

import numpy as np
import torch
from PIL import Image
from torch.nn import functional as F
from torchvision.transforms import v2

from benchmarks.eager import NORMALISE
from benchmarks.gpu import ROOT, made_up
from surglake.models.fast.preparing import for_inference
from surglake.models.fast.replay import Replayed
from surglake.models.fast.segmenting import ReadySegmenter
from surglake.models.pixels import as_batch, decode, decode_array
from surglake.models.protocols import stack_states
from surglake.models.segmenters.output import normalise, to_mask
from surglake.models.temporal.tcn import Tcn
from surglake.prefetching import map_ahead

_CALLS_AT_ONCE = 2
"""As an actor of the extraction takes them."""


def _ready(network, size, device):
    prepared = for_inference(copy.deepcopy(network), size, device)
    return Replayed(prepared) if device.type == "cuda" else prepared


def _eager_pixels(jpegs, size):
    prepare = v2.Compose([v2.Resize((size, size)), *NORMALISE])
    return torch.stack([prepare(Image.open(io.BytesIO(jpeg))) for jpeg in jpegs])


def features(bench):
    for architecture in (made_up.RESNET, made_up.DINOV2, made_up.CONVNEXT):
        _features(bench, architecture)


@torch.no_grad()
def _features(bench, architecture):
    network, size = made_up.backbone(bench, architecture, spot_tools=architecture == made_up.DINOV2)
    row, device = f"features, {architecture}", bench.device
    jpegs, ready = made_up.jpegs(bench.sized(128, 16)), _ready(network, size, device)
    pixels = decode_array(jpegs, (size, size))

    @torch.inference_mode()
    def ours(pixels):
        return ready(as_batch(pixels, device)).float()

    # Batches that are padded to each size of graph, captured and replayed by several threads at once.
    expected, parts = network(as_batch(pixels[:16], torch.device("cpu"))), np.split(pixels[:16], [1, 4, 9])
    with ThreadPoolExecutor(4) as threads:
        for _ in range(2):
            found = torch.cat(list(threads.map(ours, parts)))
    bench.check_vectors(row, found, expected)
    bench.check_vectors(f"{row}, a full batch", ours(pixels)[:16], expected)
    if device.type == "cuda":
        old_card = copy.deepcopy(network).to(device)
        old_card.set_precision(torch.float16)
        bench.check_vectors(
            f"{row}, fp16", Replayed(old_card)(as_batch(pixels[:16], device)).float(), expected
        )

    trunk, floats, batches = network.trunk.to(device), _eager_pixels(jpegs, size), bench.sized(8, 1)
    bench.compare(
        f"{row}, from decoded frames",
        bench.seconds(lambda: trunk(floats.to(device)).cpu()),
        bench.seconds(lambda: list(map_ahead(ours, [pixels] * batches, _CALLS_AT_ONCE))) / batches,
        len(jpegs),
        "frames",
    )
    if architecture == made_up.RESNET:
        cores, decoding = torch.get_num_threads(), partial(decode_array, size=(size, size))

        def from_jpegs():
            return list(map_ahead(ours, map_ahead(decoding, [jpegs] * 2 * cores, cores), _CALLS_AT_ONCE))

        def eager_from_jpegs():
            decoded = map_ahead(partial(_eager_pixels, size=size), [jpegs] * 2 * cores, cores)
            return [trunk(batch.to(device)).cpu() for batch in decoded]

        times_s = bench.seconds(eager_from_jpegs), bench.seconds(from_jpegs)
        bench.compare(
            f"{row}, from JPEGs, both decoding on {cores} threads", *times_s, 2 * cores * len(jpegs), "frames"
        )


@torch.no_grad()
def live(bench):
    """A JPEG through the picture finder, DINOv2 with its spotter on the device, and five TCNs on the CPU."""
    network, size = made_up.backbone(bench, made_up.DINOV2, spot_tools=True)
    jpegs, device, ready = made_up.jpegs(16), bench.device, _ready(network, size, bench.device)
    # Its package imports PyAV, which it does not need itself.
    finder = runpy.run_path(str(ROOT / "platform/surglake/video/finder.py"))["PictureFinder"]()
    width = network(decode(jpegs[:1], (size, size))).shape[1]
    members = [Tcn(width, made_up.PHASES, stages=1).eval() for _ in range(5)]
    states, samples = [stack_states([member.initial_state()]) for member in members], count()
    boxes = []

    def step():
        sample = next(samples)
        jpeg = jpegs[sample % len(jpegs)]
        boxes.append(finder.see(jpeg, sample).box)
        vector = ready(decode([jpeg], (size, size), device, boxes[-1:])).float()
        logits, states[:] = zip(*map(Tcn.step, members, [vector] * 5, states), strict=True)
        return torch.cat(logits).mean(0)

    streamed = torch.stack([step() for _ in jpegs])
    vectors = network(decode(jpegs, (size, size), boxes=boxes))
    bench.check_close("live step", streamed, torch.cat([member(vectors) for member in members]).mean(0), 0.03)
    ours_s = bench.seconds(step)

    trunk, history = network.trunk.to(device), torch.randn(bench.sized(2300, 50), width, device=device)
    members = [member.to(device) for member in members]

    def eager():
        history[-1, -network.width :] = trunk(_eager_pixels(jpegs[:1], size).to(device))[0]
        return torch.cat([member(history) for member in members])[:, -1].mean(0).cpu()

    print(
        f"time   live step: eager fp32 {1000 * bench.seconds(eager):.1f} ms, surglake {1000 * ours_s:.1f} ms"
    )


def segmenters(bench):
    for architecture in ("light", "ocrnet"):
        _segmenter(bench, architecture)
    if find_spec("transformers"):
        _segmenter(bench, "mask2former")
    else:
        print("absent masks, mask2former: it needs transformers")


@torch.no_grad()
def _segmenter(bench, architecture):
    network, size = made_up.segmenter(bench, architecture)
    row, device = f"masks, {architecture}", bench.device
    pixels = decode(made_up.jpegs(bench.sized(16, 2)), size)

    def eager(pixels):
        scores = F.interpolate(network(normalise(pixels).contiguous()).scores, (480, 854), mode="bilinear")
        return scores.argmax(1).to(torch.uint8).cpu().numpy()

    expected, ready = eager(pixels[:2]), ReadySegmenter(copy.deepcopy(network), device)
    array = pixels.permute(0, 2, 3, 1).numpy()

    def ours():
        scores = ready(as_batch(array, device)).scores
        return [to_mask(each, (480, 854)).cpu().numpy() for each in scores]

    # A random network is near a tie in many pixels, which half precision then decides otherwise.
    share = (np.stack(ours()[:2]) == expected).mean()
    bench.check(
        row, f"{share:.1%} of pixels as on the CPU, in {len(np.unique(expected))} classes", share >= 0.9
    )
    network.to(device)
    bench.compare(
        row, bench.seconds(lambda: eager(pixels.to(device))), bench.seconds(ours), len(array), "frames"
    )
