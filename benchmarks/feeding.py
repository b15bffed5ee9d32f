"""How busy extraction and training keep a simulated accelerator, with 30 ms added to every S3 request.

python -m benchmarks.feeding [--frames PER_VIDEO] [--load SHARE] [--only ROW]

The accelerator takes frames at 70% of the rate at which this machine's cores can decode them. It needs
SeaweedFS, and the real clips in SURGLAKE_TEST_DATA. With `stand_in.py`, it runs in an earlier checkout too.
"""

import argparse
import asyncio
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from tenacity import retry, stop_after_attempt, wait_fixed

from benchmarks import stand_in
from benchmarks.footage import write_footage
from surglake import devices
from surglake.heap import keep_freed_memory
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.models.pixels import decode
from surglake.storage import Location
from surglake.training import runs
from surglake.training.loop import fit
from surglake.training.plan import Request, make_plan
from surglake.training.worker_group import WorkerGroup
from surglake.video import sample_jpegs
from surglake.video.finder import PictureFinder
from surglake_jobs.cluster import leaving_ray_as_found
from surglake_jobs.extract import extract
from surglake_schemas.settings.base import Sampling
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FRAMES
from tests.seaweed import BUCKET, Seaweed, free_ports

DELAY_S = 0.03
VIDEOS, CLIP_S, FRAMES_PER_FILE = 5, 32, 512
CORES = len(os.sched_getaffinity(0))
SMALL = {"architecture": "test_resnet", "weights": "random", "size_px": 224}
ROWS = ("training", "whole-frames", "finding-the-picture")
_REQUESTS = (b"GET /", b"HEAD /", b"PUT /", b"POST /", b"DELETE /")


def slow_proxy(port, store_port):
    async def forward(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(2**20):
                if data.startswith(_REQUESTS):
                    await asyncio.sleep(DELAY_S)
                writer.write(data)
                await writer.drain()
        writer.close()

    async def connected(from_client, to_client):
        from_store, to_store = await asyncio.open_connection("127.0.0.1", store_port, limit=2**20)
        await asyncio.gather(forward(from_client, to_store), forward(from_store, to_client))

    async def serve():
        await (await asyncio.start_server(connected, "127.0.0.1", port)).serve_forever()

    asyncio.run(serve())


def _one_core(jpegs, finds_picture):
    torch.set_num_threads(1)
    decode(jpegs[:8], (224, 224))
    finder, started = PictureFinder(), time.perf_counter()
    boxes = [finder.see(jpeg, second).box for second, jpeg in enumerate(jpegs)] if finds_picture else None
    decode(jpegs, (224, 224), boxes=boxes)
    return len(jpegs) / (time.perf_counter() - started)


def decoding_rates(jpegs):
    """Frames a second from memory with a process on each core, without and with the picture finder."""
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        return [
            max(sum(pool.starmap(_one_core, [(jpegs, finds)] * CORES, 1)) for _ in range(2))
            for finds in (False, True)
        ]


def fill(lake, folder, jpegs, length):
    """Short videos are ingested, and then given `length` frames each. Two backbones are left untrained."""
    names = [write_footage(folder / f"v{number}.mp4", "480p", CLIP_S).stem for number in range(VIDEOS)]
    labels = "".join(f"{name},0,16,first\n{name},16,32,second\n" for name in names)
    (folder / "labels.csv").write_text(f"video,start,end,phase\n{labels}")
    (folder / "splits.csv").write_text("video,split\n" + "".join(f"{name},train\n" for name in names))
    ingest(lake, Location.of(folder), "videos", IngestSettings(fps=0.125))
    frames = list(islice(cycle(jpegs), length))
    parts = [
        np.arange(length)[start : start + FRAMES_PER_FILE] for start in range(0, length, FRAMES_PER_FILE)
    ]
    files = [
        stored.slot.write(
            [{"frame_index": rows, "time_s": rows * 30 / length, "jpeg": frames[rows[0] : rows[-1] + 1]}]
        )
        for stored in lake.frames("videos").values()
        for rows in parts
    ]
    lake.samples.commit(FRAMES, files)
    for name, finds_picture in (("whole", False), ("finding", True)):
        settings = {**SMALL, "epochs": 0, "find_picture": finds_picture}
        runs.train(lake, make_plan(lake, Request("backbone", "videos", name, "tecno", settings)))


@contextmanager
def slow_lake(folder, jpegs, length):
    """It is made on disk while the store starts, and uploaded past the proxy."""
    store, [port] = Seaweed(folder / "store"), free_ports(1)
    proxy = multiprocessing.Process(target=slow_proxy, args=(port, int(store.endpoint.rpartition(":")[2])))

    @retry(stop=stop_after_attempt(5), wait=wait_fixed(1), reraise=True)  # A new store can fail as it grows.
    def upload(file):
        store.client.put_object(Bucket=BUCKET, Key=str(file.relative_to(folder)), Body=file.read_bytes())

    with ExitStack() as stack:
        proxy.start()
        stack.callback(proxy.kill)
        with ThreadPoolExecutor(4) as threads:
            started = threads.submit(stack.enter_context, store)
            fill(Lake(folder / "lake"), folder / "videos", jpegs, length)
            started.result()
            list(threads.map(upload, filter(Path.is_file, (folder / "lake").rglob("*"))))
        os.environ.update(store.environment, AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}")
        yield Lake(f"s3://{BUCKET}/lake")


def extraction(lake, backbone):
    """On Ray, as with a real card."""
    [report] = extract(lake, "features", "videos", lake.models.get(backbone))
    assert len(report.computed) == VIDEOS, report


def training(lake):
    """One worker's epoch."""
    settings = {**SMALL, "epochs": 1, "batch_size": stand_in.BATCH}
    plan, cpu = (
        make_plan(lake, Request("backbone", "videos", "tuned", "tecno", settings)),
        WorkerGroup(torch.device("cpu")),
    )
    task = plan.make_task(cpu)
    task.group = WorkerGroup(torch.device("cuda"))
    stand_in.keep_tensors_on_the_cpu("surglake.models.pixels", "surglake.training.tasks.backbone")

    def loss(batch):
        stand_in.compute(len(batch.pixels))
        return task.model.phase_head.bias.sum(), len(batch.pixels)

    task.loss = loss
    return lambda: fit(task, plan.settings, cpu)


def measure(row, work, decoding_rate, load):
    """A batch that is not full counts as busy only for the frames that it has.

    Frames that were decoded while the accelerator started flatter a short run. One that is too fast for the
    cores soon uses them up, so its second half gives the rate that can be kept up.
    """
    file, rate = Path(os.environ["STAND_IN_FILE"]), load * decoding_rate
    file.write_text(f"{stand_in.BATCH / rate}\n")
    started = time.time()
    work()
    starts, ends, frames = np.loadtxt(file, skiprows=1).T
    half = len(frames) // 2
    whole_rate = frames.sum() / (ends[-1] - starts[0])
    late_rate = frames[half:].sum() / (ends[-1] - ends[half - 1])
    print(
        f"{row} (simulated): {whole_rate / rate:.0%} busy from its first batch to its last. The cores decode "
        f"{decoding_rate:.0f} frames/s; it takes {rate:.0f}, and gets {whole_rate:.0f} "
        f"({late_rate:.0f} in the second half). {starts[0] - started:.1f} s to start",
        flush=True,
    )


def main(folder, length, load, rows):
    clip = write_footage(folder / "clip.mp4", "480p", CLIP_S)
    jpegs = [
        sample.jpeg for sample in sample_jpegs(Location.of(clip), Sampling(fps=8), range(min(length, 250)))
    ]
    plain_rate, finding_rate = decoding_rates(jpegs)
    (folder / "sitecustomize.py").symlink_to(stand_in.__file__)
    search_path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    os.environ.update(PYTHONPATH=search_path, STAND_IN_FILE=str(folder / "batches"))
    os.environ["RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES"] = str(2**30)  # Or it could hold the whole job.
    with slow_lake(folder, jpegs, length) as lake, leaving_ray_as_found():
        if "training" in rows:
            measure("training", training(lake), plain_rate, load)
        devices._usable[devices.AUTO] = [0]  # Ray gets one logical GPU.
        if "whole-frames" in rows:
            measure("extraction of whole frames", partial(extraction, lake, "whole"), plain_rate, load)
        if "finding-the-picture" in rows:
            measure(
                "extraction, finding the picture", partial(extraction, lake, "finding"), finding_rate, load
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--frames", type=int, default=3072, help=f"in each of {VIDEOS} videos")
    parser.add_argument("--load", type=float, default=0.7, help="the accelerator's rate over the cores'")
    parser.add_argument("--only", action="append", choices=ROWS)
    options = parser.parse_args()
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), options.frames, options.load, options.only or ROWS)
