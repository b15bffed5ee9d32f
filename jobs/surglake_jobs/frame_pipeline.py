"""Frames through an image network on Ray Data: CPUs read, decode and write while GPUs infer."""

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
from surglake_jobs.cluster import connect
from surglake_jobs.gpus import cluster_gpus, use_reserved_device
from surglake_jobs.mapping import finished_items, quiet_ray_data, uses_ray
from surglake_jobs.progress import progress_bar

_WORKING_CPUS, _WAITING_CPUS = 0.8, 0.1
"""Readers and writers mostly wait for the store. One of each fits on a core beside a decoder or a network."""
_BLOCK_BYTES = 2**20
"""A reader then hands on each piece as it has it, and does not gather 128 MB first."""


def run_stages(
    stages: Stages, pieces: Sequence[Piece], *, label: str, frame_cost_s: float, use_gpu: bool
) -> Iterator[Written]:
    """A `Runner` that uses Ray if the job calls for it, and shows its progress."""
    frames = sum(len(piece.rows) for piece in pieces if not piece.is_written)
    run = partial(on_ray, use_gpu=use_gpu) if uses_ray(frames * frame_cost_s, use_gpu) else on_threads
    with progress_bar(label, frames) as show:
        done = 0
        for written in run(stages, pieces):
            done += len(written.rows)
            show(done)
            yield written


def on_ray(stages: Stages, pieces: Sequence[Piece], use_gpu: bool) -> Iterator[Written]:
    """A row is a piece. Ray holds a stage back while its output waits, and redoes a dead worker's pieces."""
    cpus = max(1, connect().cpus)
    import ray.data

    quiet_ray_data()
    videos = [list(group) for _, group in groupby(pieces, lambda piece: piece.slot.video_id)]
    job = ray.data.from_items([{"item": pickle.dumps(v)} for v in videos], override_num_blocks=len(videos))
    job.context.target_max_block_size = _BLOCK_BYTES
    each: dict[str, Any] = {"batch_size": 1, "batch_format": "pyarrow", "fn_args": (stages,)}
    waiting = {**each, "num_cpus": _WAITING_CPUS, "compute": ray.data.TaskPoolStrategy(size=cpus)}

    job = job.map_batches(read, **waiting)
    if use_gpu and (gpus := cluster_gpus()).count:
        # Two calls at once: one piece is copied to the card while the other is computed.
        pool = _pool(min(gpus.count, len(pieces)), calls=2)
        job = job.map_batches(decode, **each, num_cpus=_WORKING_CPUS)
        job = job.map_batches(Infer, **each, compute=pool, num_gpus=1, num_cpus=0, **gpus.placement)
    else:
        pool = _pool(min(cpus, len(pieces)), calls=1)
        job = job.map_batches(DecodeAndInfer, **each, compute=pool, num_cpus=_WORKING_CPUS)
    yield from finished_items(job.map_batches(write, **waiting))


def read(batch: pa.Table, stages: Stages) -> Iterator[pa.Table]:
    with _in_a_worker():
        yield from map(_packed, stages.read(pickle.loads(batch["item"][0].as_buffer())))


def decode(batch: pa.Table, stages: Stages) -> pa.Table:
    with _in_a_worker():
        return _packed(stages.decode(_unpacked(batch)))


class Infer:
    """Unlike a task, an actor outlives a piece, and so keeps its network on the card."""

    def __call__(self, batch: pa.Table, stages: Stages) -> pa.Table:
        with _in_a_worker():
            return _packed(stages.infer(_unpacked(batch)))


class DecodeAndInfer:
    """Where both want the same core, there is nothing to gain by moving pixels between processes."""

    def __call__(self, batch: pa.Table, stages: Stages) -> pa.Table:
        with _in_a_worker():
            return _packed(stages.infer(stages.decode(_unpacked(batch))))


def write(batch: pa.Table, stages: Stages) -> pa.Table:
    with _in_a_worker():
        return pa.table({"item": [pickle.dumps(stages.write(_unpacked(batch)))]})


def _pool(size: int, calls: int) -> Any:
    from ray.data import ActorPoolStrategy

    return ActorPoolStrategy(
        min_size=1,
        initial_size=size,
        max_size=size,
        max_concurrent_calls_per_actor=calls,
        enable_true_multi_threading=calls > 1,
    )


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
