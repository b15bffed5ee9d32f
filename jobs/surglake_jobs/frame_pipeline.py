"""Frames through an image network on Ray Data: CPUs read, decode and write while GPUs infer."""

import math
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from surglake.extraction.faults import TransientError, describe, is_transient
from surglake.extraction.stages import Piece, Stages, Written, on_threads
from surglake.heap import keep_freed_memory
from surglake.prefetching import map_ahead
from surglake_jobs.capacity import Need, room_for
from surglake_jobs.cluster import connect
from surglake_jobs.gpus import Gpus, cluster_gpus, use_reserved_device
from surglake_jobs.mapping import (
    CPU_TASK,
    ending_actors,
    finished_items,
    free_cards,
    gpu_pool_sizes,
    quiet_ray_data,
    uses_ray,
)
from surglake_jobs.nodes import live_nodes
from surglake_jobs.progress import progress_bar

_WORKING_CPUS, _WAITING_CPUS = 0.8, 0.1
"""Readers and writers mostly wait for the store. One of each fits on a core beside a feeder or a network."""
_FIRST_FEEDERS_FOR_A_GPU, _FEEDERS_FOR_A_GPU = 4, 16
_DECODING_THREADS = 2
"""With the second, a job's last videos can use the cores that other feeders have left."""
_RETRIES = 2
"""Of a piece whose GPU worker dies. With Ray's endless default, a network that always crashes would hang."""
_BLOCK_BYTES = 2**20
"""A reader then hands on each piece as it has it, and does not gather 128 MB first."""


def run_stages(
    stages: Stages, pieces: Sequence[Piece], *, label: str, frame_cost_s: float, use_gpu: bool
) -> Iterator[Written]:
    """A `Runner` that uses Ray if the job calls for it, and shows its progress."""
    frames = sum(len(piece.rows) for piece in pieces if not piece.is_written)
    run = (
        partial(on_ray, use_gpu=use_gpu, label=label)
        if uses_ray(frames * frame_cost_s, use_gpu)
        else on_threads
    )
    with progress_bar(label, frames) as show:
        done = 0
        for written in run(stages, pieces):
            done += len(written.rows)
            show(done)
            yield written


def on_ray(
    stages: Stages, pieces: Sequence[Piece], use_gpu: bool, label: str = "Extraction"
) -> Iterator[Written]:
    """A row is a piece. Ray holds a stage back while its output waits, and redoes a dead worker's pieces."""
    connect()
    import ray.data
    from ray.data import ActorPoolStrategy
    from ray.exceptions import RayActorError

    quiet_ray_data()
    gpus = cluster_gpus() if use_gpu else Gpus()
    with room_for(label, Need("worker", min(gpus.count, 1), gpus=1), CPU_TASK), ending_actors() as ours:
        if gpus.count:
            _wait_for_a_card(gpus)
        free_cpus = max(1, sum(node.free_cpus for node in live_nodes()))
        videos = [list(group) for _, group in groupby(pieces, lambda piece: piece.slot.video_id)]
        rows = [{"item": pickle.dumps(video)} for video in videos]
        job = ray.data.from_items(rows, override_num_blocks=len(rows))
        job.context.target_max_block_size = _BLOCK_BYTES
        each: dict[str, Any] = {"batch_size": 1, "batch_format": "pyarrow", "fn_args": (stages,)}

        if gpus.count:
            most = min(len(videos), _FEEDERS_FOR_A_GPU * gpus.count)
            first = min(most, int(free_cpus), _FIRST_FEEDERS_FOR_A_GPU * gpus.count)
            feeders = ActorPoolStrategy(min_size=1, initial_size=first, max_size=most)
            # With two calls at once, one piece is copied to the card while the other is computed.
            cards = ActorPoolStrategy(**gpu_pool_sizes(gpus, len(pieces)), **_calls_at_once(2))
            job = job.map_batches(ReadAndDecode, **each, **ours, compute=feeders, num_cpus=_WORKING_CPUS)
            card = {"num_gpus": 1, "num_cpus": 0, "max_task_retries": _RETRIES, **gpus.placement}
            job = job.map_batches(Infer, **each, **ours, compute=cards, **card)
        else:
            # Finding the picture takes a twentieth as long as a network on a CPU.
            readers = ActorPoolStrategy(min_size=1, max_size=math.ceil(free_cpus / 16))
            job = job.map_batches(Read, **each, **ours, compute=readers, num_cpus=_WAITING_CPUS)
            job = job.map_batches(decode_and_infer, **each, num_cpus=_WORKING_CPUS)
        writers = ActorPoolStrategy(min_size=1, max_size=math.ceil(free_cpus / 4), **_calls_at_once(4))
        job = job.map_batches(Write, **each, **ours, compute=writers, num_cpus=_WAITING_CPUS)
        try:
            yield from finished_items(job)
        except RayActorError as error:
            raise TransientError("A worker keeps dying, perhaps for lack of memory") from error


def _wait_for_a_card(gpus: Gpus) -> None:
    """In Ray's queue, which the autoscaler sees. Waiting feeders would keep CPUs from other jobs."""
    import ray

    if not free_cards(gpus):
        ray.get(ray.remote(num_gpus=1, num_cpus=0, **gpus.placement)(lambda: None).remote())


class Read:
    """An actor, to keep its connections to the store. The picture finder needs it to take whole videos."""

    def __call__(self, batch: pa.Table, stages: Stages) -> Iterator[pa.Table]:
        with _in_a_worker():
            yield from map(_packed, stages.read(pickle.loads(batch["item"][0].as_py())))


class ReadAndDecode:
    """A feeder of GPUs. As tasks, decoders would stand idle until Ray handed out their next piece."""

    def __call__(self, batch: pa.Table, stages: Stages) -> Iterator[pa.Table]:
        with _in_a_worker():
            pieces = stages.read(pickle.loads(batch["item"][0].as_py()))
            yield from map(_packed, map_ahead(stages.decode, pieces, _DECODING_THREADS))


class Infer:
    """An actor, to keep its network on the card."""

    def __call__(self, batch: pa.Table, stages: Stages) -> pa.Table:
        with _in_a_worker():
            return _packed(stages.infer(_unpacked(batch)))


def decode_and_infer(batch: pa.Table, stages: Stages) -> pa.Table:
    """Without a GPU both want the same cores, and as tasks they take turns with other jobs."""
    with _in_a_worker():
        return _packed(stages.infer(stages.decode(_unpacked(batch))))


class Write:
    def __call__(self, batch: pa.Table, stages: Stages) -> pa.Table:
        with _in_a_worker():
            return pa.table({"item": [pickle.dumps(stages.write(_unpacked(batch)))]})


def _calls_at_once(count: int) -> dict[str, Any]:
    return {"max_concurrent_calls_per_actor": count, "enable_true_multi_threading": True}


@contextmanager
def _in_a_worker() -> Iterator[None]:
    keep_freed_memory()
    use_reserved_device()
    try:
        yield
    except Exception as error:
        if is_transient(error):
            raise TransientError(describe(error)) from None
        raise


def _packed(piece: Piece) -> pa.Table:
    """Pixels are a column of their own, which reaches the next stage without being copied."""
    pixels = np.empty(0, np.uint8) if piece.pixels is None else piece.pixels
    return pa.table(
        {
            "item": [pickle.dumps((replace(piece, pixels=None), pixels.shape))],
            "pixels": pa.LargeListArray.from_arrays([0, pixels.size], pixels.ravel()),
        }
    )


def _unpacked(batch: pa.Table) -> Piece:
    piece, shape = pickle.loads(batch["item"][0].as_buffer())
    pixels = batch["pixels"][0].values.to_numpy().reshape(shape)
    return replace(piece, pixels=pixels if pixels.size else None)
