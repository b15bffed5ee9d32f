"""Features by way of the patch cache: filling it as the trunk runs, and reading it in place of the trunk."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from surglake.bundle import Bundle
from surglake.extraction.fill import fill
from surglake.extraction.frames import piece_rows
from surglake.extraction.stages import Piece, Stages, Written, on_threads
from surglake.inference.pictures import Pictures
from surglake.lake import Lake
from surglake.lake.patches import Chunk, PatchCache
from surglake.lake.samples import Columns, Stored
from surglake.prefetching import prefetched
from surglake.scheduling import WriteResult
from surglake_schemas.errors import DamageError
from surglake_schemas.manifest import Manifest
from surglake_schemas.tables import FEATURES

if TYPE_CHECKING:
    from surglake.models.backbones import Backbone
    from surglake.models.spotter import Spotter

_FRAMES_PER_CHUNK = 8
"""A CPU's batch. A spotter that wants one frame reads its whole chunk."""


def open_cache(lake: Lake, dataset: str, backbone: Bundle, only: Collection[str] | None) -> PatchCache | None:
    """None if there is no work to do, or if no later spotter is likely to read these frames."""
    if not PatchCache.suits(backbone.manifest) or dataset not in backbone.manifest.datasets:
        return None
    missing = lake.frames(dataset).keys() - lake.current(FEATURES, dataset, backbone.id).keys()
    if not (missing if only is None else missing.intersection(only)):
        return None
    return PatchCache.of(lake.root, backbone.manifest, backbone.read_weights())


def fill_cache(cache: PatchCache, manifest: Manifest, network: "Backbone", videos: Sequence[Stored]) -> None:
    """Ahead of extraction, with those videos that are not in it yet, for as long as it has room."""
    cached, size = cache.chunks(dict(enumerate(videos))), (manifest.settings["size_px"],) * 2
    for video, frames in enumerate(videos):
        if video not in cached and cache.make_room(frames.slot.dataset):
            pictures = Pictures(frames, manifest.finds_picture)
            pieces = [Piece(frames.slot, pictures, rows) for rows in piece_rows(len(frames), size)]
            list(on_threads(_Unwritten(size, partial(infer_and_keep, network, cache)), pieces))


class _Unwritten(Stages):
    def write(self, piece: Piece) -> Written:
        return Written(piece.rows, WriteResult(piece.slot))


def infer_and_keep(network: "Backbone", cache: PatchCache, piece: Piece) -> Columns:
    import torch

    from surglake.models.pixels import as_batch
    from surglake.models.runtime import PRECISION_NAMES, fast_dtype

    cpu = torch.device("cpu")
    precisions = [PRECISION_NAMES[fast_dtype(cpu)]] * len(piece.rows)
    described = {
        name: np.asarray(values) for name, values in {**piece.columns, "precision": precisions}.items()
    }
    vectors, chunks = [], []
    with torch.inference_mode():
        for part, pixels in piece.batches(_FRAMES_PER_CHUNK):
            features, patches = network.features_and_patches(as_batch(pixels, cpu))
            vectors.append(
                network.spotter.with_tools(features, patches) if network.spotter else features.float()
            )
            arrays = {"features": features.float().numpy(), "patches": patches.half().numpy()}
            if patches.abs().max() < torch.finfo(torch.float16).max:
                chunks.append(
                    (piece.rows[part], arrays | {name: each[part] for name, each in described.items()})
                )
    cache.write(piece.pictures.frames, chunks)
    return {"vector": np.concatenate(vectors), "precision": precisions}


def fill_from_cache(
    lake: Lake, dataset: str, backbone: Bundle, cache: PatchCache, only: Collection[str] | None
) -> list[str]:
    """Returns the videos that it has done: those whose every frame is in the cache."""
    frames = {v: stored for v, stored in lake.frames(dataset).items() if only is None or v in only}
    whole = {
        video_id: (chunks, len(frames[video_id]))
        for video_id, chunks in cache.chunks(frames).items()
        if sum(len(chunk.rows) for chunk in chunks) == len(frames[video_id])
    }
    if not whole:
        return []
    from surglake.inference.spotting import load_spotter

    compute = partial(_from_chunks, load_spotter(backbone))
    return fill(lake, FEATURES, dataset, backbone.id, whole, compute, map, 1024, divisible=False).computed


def _from_chunks(spotter: "Spotter | None", chunks: Sequence[Chunk], _: range) -> Iterator[Columns]:
    import torch

    for arrays in prefetched(map(_read_or_drop, chunks)):
        features, patches = torch.from_numpy(arrays.pop("features")), torch.from_numpy(arrays.pop("patches"))
        vectors = spotter.with_tools(features, patches) if spotter else features
        yield {**{name: values.tolist() for name, values in arrays.items()}, "vector": vectors.numpy()}


def _read_or_drop(chunk: Chunk) -> dict[str, np.ndarray]:
    try:
        return chunk.read()
    except DamageError:
        # The video fails here, and then goes through the trunk with those that are not cached.
        chunk.location.delete()
        raise
