"""The server's batcher against `serve.batch`, with a stand-in accelerator that sleeps: simulated.

Ours gathers frames where the streams are, and makes one call for each batch. `serve.batch` gathers them in
the replica, after one call for each frame. So the difference is in what the calls cost.
"""

import argparse
import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from surglake_jobs.cluster import connect
from surglake_serving.stages.batching import Batcher
from surglake_serving.stages.chain import BATCHES_PER_REPLICA
from surglake_serving.stages.environment import PRIVATE_RAY

MAX_BATCH, BATCH_S = 8, 0.02
FRAME, VECTOR = os.urandom(60_000), np.zeros(768, np.float32)


def stand_in(serve):
    @serve.deployment(max_ongoing_requests=1000, logging_config={"enable_access_log": False})
    class StandIn:
        def __init__(self):
            self._accelerator = ThreadPoolExecutor(1)

        async def pid(self):
            return os.getpid()

        async def batch(self, frames):
            await asyncio.get_running_loop().run_in_executor(self._accelerator, time.sleep, BATCH_S)
            return [VECTOR.copy() for _ in frames]

        @serve.batch(
            max_batch_size=MAX_BATCH, batch_wait_timeout_s=0, max_concurrent_batches=BATCHES_PER_REPLICA
        )
        async def frame(self, frames):
            return await self.batch(frames)

    return serve.run(StandIn.bind(), route_prefix=None)


async def cost(submit, rooms, frames, processes):
    """CPU and median delay for each frame, in ms, when each room sends again as soon as it is answered."""
    delays_s = []

    async def room():
        for number in range(frames // rooms):
            started = time.monotonic()
            await submit(FRAME + bytes([number % 256]))  # A new object: pickle sends a repeated one once.
            delays_s.append(time.monotonic() - started)

    def cpu_s():
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    before_s = cpu_s()
    await asyncio.gather(*(room() for _ in range(rooms)))
    return 1000 * (cpu_s() - before_s) / len(delays_s), 1000 * np.median(delays_s)


async def compare(handle, frames):
    processes = [psutil.Process(), psutil.Process(await handle.pid.remote())]
    ways = {
        "surglake": Batcher(handle.batch.remote, MAX_BATCH, BATCHES_PER_REPLICA).submit,
        "serve.batch": handle.frame.remote,
    }
    for submit in ways.values():
        await cost(submit, 8, 32, processes)  # First calls are slow.
    for rooms, count in ((1, frames // 4), (8, frames), (32, frames)):
        for name, submit in ways.items():
            cpu_ms, delay_ms = await cost(submit, rooms, count, processes)
            print(
                f"{rooms} at once, {name}: {cpu_ms:.2f} ms of CPU a frame; p50 {delay_ms:.0f} ms", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=640)
    frames = parser.parse_args().frames
    os.environ.update(PRIVATE_RAY)
    connect()
    from ray import serve

    serve.start(proxy_location="Disabled")
    asyncio.run(compare(stand_in(serve), frames))
