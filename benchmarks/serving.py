"""Live streams of real 854x480 JPEGs at 1 fps, against plain Ray Serve. The clients share the server's cores.

python -m benchmarks.serving [--folder DIR] [baseline] [capacity] [latency] [age]

The models have their full size but next to no training. --folder keeps them, and the baseline's result.
"""

import argparse
import asyncio
import json
import os
import tempfile
import time
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import numpy as np

from surglake.lake import Lake
from tests.served import jpegs_of, open_stream, over_http
from tests.server_process import serve_command, server_process

LIMIT_S, TRIAL_S = 0.5, 8
JPEGS = jpegs_of(Path(os.environ["SURGLAKE_TEST_DATA"]) / "clips" / "chole-1.mp4")


def make_models(folder):
    from surglake.extraction.features import extract_features
    from surglake.extraction.graphs import extract_graphs
    from surglake.extraction.masks import extract_masks
    from surglake.ingestion import ingest
    from surglake.phantom import write_phantom
    from surglake.storage import Location
    from surglake.training.plan import Request, make_plan
    from surglake.training.runs import train
    from surglake_schemas.settings.ingest import IngestSettings

    def trained(kind, name, preset="default", **overrides):
        return train(lake, make_plan(lake, Request(kind, "phantom", name, preset, overrides)))

    lake, source = Lake(folder / "lake"), write_phantom(folder / "phantom", 3, 20, size=(854, 480), fps=1)
    ingest(lake, Location.of(source), "phantom", IngestSettings())
    extract_features(lake, "phantom", trained("backbone", "resnet50", "tecno", epochs=0))
    trained("tcn", "phases", "tecno", epochs=5)
    segmenter = trained("segmenter", "light", architecture="light", epochs=1)
    extract_masks(lake, "phantom", segmenter)
    extract_graphs(lake, "phantom", segmenter)
    trained("gcn", "graph", epochs=1)


async def camera(stream, due_times, first_s=0):
    """Each frame's status, and its delay from when it was due. Bare HTTP, which costs next to no CPU."""
    address, results = urlsplit(stream), []
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    for number, due in enumerate(due_times):
        await asyncio.sleep(due - time.monotonic())
        jpeg = JPEGS[number % len(JPEGS)]
        head = f"POST {address.path}/frames?time_s={first_s + number} HTTP/1.1\r\nHost: {address.netloc}\r\n"
        writer.write(f"{head}Content-Length: {len(jpeg)}\r\n\r\n".encode() + jpeg)
        reply = (await reader.readuntil(b"\r\n\r\n")).lower()
        await reader.readexactly(int(reply.split(b"content-length:")[1].split()[0]))
        results.append((int(reply.split()[1]), time.monotonic() - due))
    writer.close()
    return results


def trial(streams, seconds=TRIAL_S):
    """Each camera starts at a random moment of the second. The first second is not counted."""
    starts = time.monotonic() + 0.2 + np.random.default_rng(0).random(len(streams))

    async def cameras():
        return await asyncio.gather(
            *(camera(s, at + np.arange(seconds + 1)) for s, at in zip(streams, starts, strict=True))
        )

    statuses, delays_s = np.array([result for own in asyncio.run(cameras()) for result in own[1:]]).T
    return statuses, delays_s


def holds(streams):
    statuses, delays_s = trial(streams)
    p50, p99 = np.percentile(delays_s, [50, 99])
    print(f"  {len(streams)} streams: p50 {1000 * p50:.0f} ms, p99 {1000 * p99:.0f} ms", flush=True)
    return p99 < LIMIT_S and (statuses == 200).all()


def capacity(new_streams, guess):
    """Widen from the guess, then bisect to within 5%."""
    held, failed, count = 0, None, guess
    while failed is None or failed - held > max(1, 0.05 * held):
        if holds(new_streams(count)):
            held = count
        else:
            failed = count
        count = (
            round(1.08 * held) + 1 if failed is None else (held + failed) // 2 if held else int(0.9 * failed)
        )
    return held


def probabilities(stream):
    return [list(answer["probabilities"].values()) for answer in over_http(stream, enumerate(JPEGS[:12]))]


def fresh_streams(url, count, model="phases"):
    with httpx.Client(base_url=f"{url}/v1/streams") as http:
        for old in http.get(f"{url}/v1/streams").json():
            http.delete(old["id"])
    time.sleep(2)  # A server that has just refused frames takes no new stream.
    with httpx.Client() as http:
        return [
            f"{url}/v1/streams/{http.post(f'{url}/v1/streams', json={'model': model}).json()['id']}"
            for _ in range(count)
        ]


def baseline(folder):
    with server_process("benchmarks.serving_baseline", folder / "lake") as server:
        answers = probabilities(f"{server.url}/v1/streams/fresh")
        held = capacity(lambda count: [f"{server.url}/v1/streams/{n}" for n in range(count)], 14)
    (folder / "baseline.json").write_text(json.dumps([held, answers]))
    print(f"plain Ray Serve holds {held} streams")


def against_baseline(server, folder):
    usual, answers = json.loads((folder / "baseline.json").read_text())
    np.testing.assert_allclose(probabilities(open_stream(server.url, "phases")), answers, atol=0.02)
    held = capacity(lambda count: fresh_streams(server.url, count), 4 * usual)
    print(f"surglake holds {held} streams: {held / usual:.1f}x")
    for _ in range(2):
        statuses, delays_s = trial(fresh_streams(server.url, 3 * held))
        refusals_ms = 1000 * np.percentile(delays_s[statuses == 429], 50)
        print(
            f"  {3 * held} streams: {Counter(statuses.astype(int).tolist())}, "
            f"refused in {refusals_ms:.0f} ms (p50), {server.memory_mb():.0f} MB"
        )
    print("recovered:", holds(fresh_streams(server.url, held // 2)))


def medians_ms(first_times_s):
    """For each stream, from this time on. They take turns, a frame every 0.2 s, so none waits for another."""
    due_times = time.monotonic() + 0.2 * np.arange(1, 1 + 30 * len(first_times_s)).reshape(30, -1).T

    async def cameras():
        return await asyncio.gather(*map(camera, first_times_s, due_times, first_times_s.values()))

    results = np.array(asyncio.run(cameras()))
    assert (results[..., 0] == 200).all()
    return 1000 * np.median(results[..., 1], axis=1)


def latency(server, _):
    for model in ("phases", "graph"):
        [median_ms] = medians_ms({open_stream(server.url, model): 0})
        print(f"{model}, a lone stream: p50 {median_ms:.1f} ms")


def age(server, _):
    """The streams grow old through gaps, which take every step but only one image."""
    for model in ("phases", "graph"):
        young, old = open_stream(server.url, model), open_stream(server.url, model)
        over_http(young, [(0, JPEGS[0]), (99, JPEGS[0])])
        over_http(old, [(time_s, JPEGS[0]) for time_s in [*range(0, 20_000, 2500), 19_999]])
        early_ms, late_ms = medians_ms({young: 100, old: 20_000})
        print(f"{model}: p50 {early_ms:.1f} ms at frame 100, {late_ms:.1f} ms at frame 20,000")


if __name__ == "__main__":
    ours = {"capacity": against_baseline, "latency": latency, "age": age}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["baseline", *ours])
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.folder or Path(scratch)).resolve()
        if "graph" not in Lake(folder / "lake").models.newest():
            make_models(folder)
        if "baseline" in arguments.parts:
            baseline(folder)
        if parts := [ours[part] for part in arguments.parts if part in ours]:
            with serve_command(Lake(folder / "lake"), "--set", "max_streams=500") as server:
                for part in parts:
                    part(server, folder)
