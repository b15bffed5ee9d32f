"""Live streams at 1 fps, against `serve.batch`: how many are held, how fast, and what overload does.

The models have their full size, but made-up labels and next to no training.
"""

import argparse
import json
import os
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from tenacity import retry, stop_after_delay, wait_fixed

from benchmarks.cameras import JPEGS, Camera, capacity, medians_ms, trial
from benchmarks.measuring import measure
from surglake.extraction.features import extract_features
from surglake.extraction.graphs import extract_graphs
from surglake.extraction.masks import extract_masks
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.phantom import write_phantom
from surglake.storage import Location
from surglake.training.plan import Request, make_plan
from surglake.training.quantizing import quantize
from surglake.training.runs import train
from surglake_schemas.procedures import CHOLEC80_PHASES
from surglake_schemas.settings.ingest import IngestSettings
from surglake_serving.client import Client
from tests.served import open_stream, over_http
from tests.server_process import serve_command, server_process

OLD_SAMPLES, OVERLOAD_S = 20_000, 5
# As `surglake serve` does. Ray would rank the other servers below the cameras, which share their cores here.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112


def write_clips(folder):
    """The five real clips, which gives the default recipe its five folds. Each phase lasts a second."""
    folder.mkdir()
    labels, splits = ["video,start,end,phase"], ["video,split"]
    for number, clip in enumerate(
        sorted(Path(os.environ["SURGLAKE_TEST_DATA"], "clips").resolve().iterdir())
    ):
        (folder / clip.name).symlink_to(clip)
        labels += [f"{clip.stem},{at},{at + 1},{phase}" for at, phase in enumerate(CHOLEC80_PHASES)]
        splits.append(f"{clip.stem},{'train' if number else 'val'}")
    for name, lines in (("labels.csv", labels), ("splits.csv", splits)):
        (folder / name).write_text("\n".join(lines))
    return folder


def trained(lake, kind, dataset, name, preset, parents=(), **overrides):
    return train(lake, make_plan(lake, Request(kind, dataset, name, preset, overrides, dict(parents))))


def make_phase_models(folder, presets):
    lake = Lake(folder / "lake")
    ingest(lake, Location.of(write_clips(folder / "clips")), "clips", IngestSettings())
    for preset in presets:
        # The default backbone's weights are random, which costs the same and needs no download.
        weights = "random" if preset == "default" else "hub"
        backbone = trained(lake, "backbone", "clips", f"{preset}-backbone", preset, epochs=0, weights=weights)
        extract_features(lake, "clips", backbone)
        trained(lake, "tcn", "clips", preset, preset, {"backbone": backbone.id}, epochs=5)
    return lake


def make_models(folder):
    lake = make_phase_models(folder, ["tecno", "default"])
    assert lake.models.get("default").manifest.network["members"] == 5
    quantize(lake, lake.models.get("tecno"), "clips", "tecno-int8", largest_drop=np.inf)

    phantom = write_phantom(folder / "phantom", 3, 20, size=(854, 480), fps=1)
    ingest(lake, Location.of(phantom), "phantom", IngestSettings())
    segmenter = trained(lake, "segmenter", "phantom", "light", "default", architecture="light", epochs=1)
    extract_masks(lake, "phantom", segmenter)
    extract_graphs(lake, "phantom", segmenter)
    trained(lake, "gcn", "phantom", "graph", "default", epochs=1)
    return lake


@contextmanager
def started(name, server):
    with ExitStack() as stack:
        start = measure(stack.enter_context, server, children_only=True)
        print(f"{name}: starts in {start.seconds:.1f} s; peak {start.peak_mb:.0f} MB", flush=True)
        yield start.result.url


def rooms(new_stream):
    """The first `count` cameras. Their streams are opened when first needed, and then kept."""
    cameras = []

    def first(count):
        cameras.extend(Camera(new_stream(number)) for number in range(len(cameras), count))
        return cameras[:count]

    return first


def probabilities(stream):
    return np.array(
        [[*answer["probabilities"].values()] for answer in over_http(stream, enumerate(JPEGS[:12]))]
    )


def streams_held(first):
    [lone_ms], held = medians_ms(first(1)), capacity(first)
    # In a trial of its own, since watching memory takes a share of the cores.
    peak_mb = measure(trial, first(max(held, 1)), 2, children_only=True).peak_mb
    print(f"  A lone stream: p50 {lone_ms:.1f} ms. Streams held: {held}; peak {peak_mb:.0f} MB", flush=True)
    return held


def age(url, model):
    """The old one ages through gaps, which take every step but only one image."""
    young, old = open_stream(url, model), open_stream(url, model)
    over_http(young, [(0, JPEGS[0]), (99, JPEGS[0])])
    over_http(old, [(time_s, JPEGS[0]) for time_s in [*range(0, OLD_SAMPLES, 2500), OLD_SAMPLES - 1]])
    early_ms, late_ms = medians_ms([Camera(young, 100), Camera(old, OLD_SAMPLES)])
    print(f"  By age: p50 {early_ms:.1f} ms at frame 100, {late_ms:.1f} ms at frame {OLD_SAMPLES:,}")


def overload(first, held):
    """The same streams go on afterwards, and fill the gaps that the refusals left."""
    too_many, fewer = first(max(3 * held, 100)), first(round(0.8 * held))
    for _ in range(2):
        _, peak_mb, (statuses, delays_s) = measure(trial, too_many, OVERLOAD_S, children_only=True)
        assert set(statuses) == {200, 429}, set(statuses)
        rate, refusal_ms = (statuses == 200).sum() / OVERLOAD_S, 1000 * np.median(delays_s[statuses == 429])
        print(
            f"  {len(too_many)} streams: {rate:.0f} frames a second are answered, "
            f"and the rest refused in {refusal_ms:.0f} ms (p50); peak {peak_mb:.0f} MB"
        )
    after = trial(fewer)
    print(f"  Then {len(fewer)} of them: {after}: {'recovered' if after.holds else 'NOT RECOVERED'}")


@contextmanager
def served(lake, model, name, is_deployed=False):
    limits = {"max_streams": 1000, "max_requests": 1000}
    if is_deployed:
        arguments = {"lake": lake.root.uri, "models": [model], **limits}
        server = server_process("tests.server_process", json.dumps(arguments))
    else:
        server = serve_command(lake, "--model", model, *(f"--set={k}={v}" for k, v in limits.items()))
    with started(name, server) as url, Client(url) as client:
        # A server that has just refused frames takes no new stream.
        opened = retry(stop=stop_after_delay(10), wait=wait_fixed(0.5), reraise=True)(client.stream)
        yield url, rooms(lambda _: f"{url}/v1/streams/{opened().id}")


def baseline(lake):
    with started(
        "Ray Serve with serve.batch", server_process("benchmarks.serving_baseline", lake.root)
    ) as url:
        answers = probabilities(f"{url}/v1/streams/fresh")
        return streams_held(rooms(lambda number: f"{url}/v1/streams/{number}")), answers


def against_baseline(lake, model, name, usual, answers):
    with served(lake, model, name) as (url, first):
        # Against how far they move from frame to frame, which is little in a model that has hardly learnt.
        gap = np.abs(probabilities(open_stream(url, model)) - answers).max() / np.ptp(answers, axis=0).max()
        held = streams_held(first)
        print(f"  {held / max(usual, 1):.2f}x the baseline; probabilities differ by {gap:.1%} of their range")
        overload(first, held)
    return gap


def deployed_against_served(lake, model):
    held = []
    for name, is_deployed in (("surglake serve", False), ("The application of infra/serve.yaml", True)):
        with served(lake, model, name, is_deployed) as (_, first):
            held.append(streams_held(first))
    print(f"`serve deploy` holds {held[1] / held[0]:.0%} of the streams that `surglake serve` holds")


def main(lake):
    usual, answers = baseline(lake)
    gaps = [
        against_baseline(lake, "tecno", "ResNet50 and TeCNO's TCN", usual, answers),
        against_baseline(lake, "tecno-int8", "The same in int8", usual, answers),
    ]
    with served(lake, "default", "The default recipe: DINOv2-small and five TCNs") as (url, first):
        streams_held(first)
        age(url, "default")
    with served(lake, "graph", "The graph chain with the light segmenter") as (_, first):
        streams_held(first)
    assert max(gaps) < 0.2, gaps


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deploy", choices=["default", "tecno"], help="Only compare the two ways to serve")
    preset = parser.parse_args().deploy
    with tempfile.TemporaryDirectory() as scratch:
        if preset:
            deployed_against_served(make_phase_models(Path(scratch), [preset]), preset)
        else:
            main(make_models(Path(scratch)))
