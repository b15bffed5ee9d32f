"""An int8 copy of a phase model, kept only if it is as accurate on videos that it has not learnt from."""

import math
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
import torch

from surglake.bundle import Bundle, write_bundle
from surglake.inference.features import FeatureExtractor, int8_module
from surglake.inference.inputs import VideoInputs
from surglake.inference.loading import with_weights_of
from surglake.inference.model_cache import loaded
from surglake.inference.pictures import Pictures
from surglake.inference.recognizer import Recognizer
from surglake.kinds.networks import build_network
from surglake.lake import Lake
from surglake.lake.samples import Stored
from surglake.models.pixels import decode
from surglake.scheduling import Mapper
from surglake.scoring.models import match_phases
from surglake.timeline import UNLABELLED, phase_ids
from surglake.training.data.sequences import find_sources
from surglake.training.mending import stand_in
from surglake.training.promotion import in_terms_of
from surglake.training.runs import Run
from surglake.video.finder import Box
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.manifest import INT8, Manifest, Quantized
from surglake_schemas.records import Video, fingerprint, video_key
from surglake_schemas.tables import FEATURES

LARGEST_DROP = 0.005
_CALIBRATION_FRAMES = 128
_CHECKED_VIDEOS = 24


def check_quantizable(lake: Lake, model: Bundle, dataset: str, name: str) -> list[Video]:
    """The labelled videos to check it on: those that a fold held out, or val videos that it never saw."""
    int8_module()
    manifest, labels = model.manifest, lake.labels.read(dataset)
    if "backbone" not in model.parents:
        raise UsageError(f"int8 speeds up a backbone, and {model.id} has none")
    if model.parents["backbone"].manifest.precision == INT8:
        raise UsageError(f"{model.id} is in int8 already")
    if name == manifest.name:
        raise UsageError(f"Give the int8 copy a name of its own, such as {name}-int8")
    lake.models.check_name(name, manifest.kind)
    lake.models.check_name(f"{name}-backbone", model.parents["backbone"].manifest.kind)
    model.check()

    def is_unseen(video: Video) -> bool:
        key = video_key(dataset, video.video_id)
        if key in manifest.trained_on:
            return key in manifest.held_out and video.split != "test"
        return video.split == "val" and video.content_hash not in manifest.content_hashes

    videos = [
        v for v in lake.videos(dataset) if is_unseen(v) and v.video_id in labels and labels[v.video_id].phases
    ]
    if not (videos and _training_videos(lake, dataset)):
        raise UsageError(
            f"int8 is calibrated on training videos and checked on labelled val videos, and {dataset!r} "
            "lacks one of the two: mark some as train and val in splits.csv, and ingest again"
        )
    videos = videos[:: math.ceil(len(videos) / _CHECKED_VIDEOS)]
    match_phases(lake, [model], dataset, {v.video_id: labels[v.video_id].confirmed.phases for v in videos})
    return videos


def quantize(
    lake: Lake,
    model: Bundle,
    dataset: str,
    name: str,
    mapper: Mapper = map,
    largest_drop: float = LARGEST_DROP,
) -> Bundle:
    """Register `name` and `name-backbone`. The checked videos must have their inputs extracted."""
    videos, backbone = check_quantizable(lake, model, dataset, name), model.parents["backbone"]
    made_from = fingerprint(INT8, model.id, dataset)
    newest = lake.models.newest().get(name)
    # An imported copy's fingerprint names a model of another lake.
    is_ours = newest and newest.manifest.fingerprint == made_from and newest.id not in lake.models.imported()
    if newest and is_ours and newest.is_whole():
        stand_in(lake, newest)
        return newest
    sources = find_sources(lake, model.manifest, videos)
    frames = lake.frames(dataset)
    trial, weights = _converted(lake, backbone, dataset, f"{name}-backbone", made_from)
    folder = Run.folder_of(lake, uuid.uuid4().hex)
    phases, positions = in_terms_of(lake, dataset, model.manifest)
    check = partial(_accuracies, model, write_bundle(folder, trial, weights), phases, positions)
    try:
        work = [(source, frames[source.video.video_id]) for source in sources]
        scores = [pair for pair in mapper(check, work) if pair]
    finally:
        folder.delete_folder()
    if not scores:
        raise UsageError(f"No validation video of {dataset!r} has true labels for the phases of {model.id}")
    before, after = np.mean(scores, axis=0)
    if before - after >= (limit := allowed_drop(scores, largest_drop)):
        raise SurglakeError(
            f"int8 is refused for {model.id}: validation accuracy falls from {before:.2%} to {after:.2%}, "
            f"and the limit is {100 * limit:.2g} point. Nothing was stored"
        )

    outcome = Quantized(source=model.id, videos=len(scores), accuracy_before=before, accuracy_after=after)
    part = lake.models.register(trial.model_copy(update={"quantized": outcome}), weights)
    changes = {
        "parents": {**model.manifest.parents, "backbone": part.id},
        "inputs": {**model.manifest.inputs, FEATURES.name: part.id},
        "quantized": outcome,
    }
    copy = lake.models.register(_derived(model.manifest, name, made_from, changes), model.read_weights())
    stand_in(lake, copy)
    return copy


def allowed_drop(scores: Sequence[Sequence[float]], largest_drop: float = LARGEST_DROP) -> float:
    """For each video's accuracy before and after. Among a few, one boundary that moves is half a point."""
    drops = np.subtract(*np.transpose(scores))
    standard_error = drops.std(ddof=1) / math.sqrt(len(drops)) if len(drops) > 1 else 0
    return largest_drop + min(float(standard_error), LARGEST_DROP)


def _training_videos(lake: Lake, dataset: str) -> list[Video]:
    frames = lake.frames(dataset)
    return [video for video in lake.videos(dataset, "train") if video.video_id in frames]


def _derived(manifest: Manifest, name: str, made_from: str, changes: dict[str, Any]) -> Manifest:
    made_here = {"created_at": datetime.now(UTC), "imported_as": None, "guest": False}
    return manifest.model_copy(update={"name": name, "fingerprint": made_from, **made_here, **changes})


def _converted(
    lake: Lake, backbone: Bundle, dataset: str, name: str, made_from: str
) -> tuple[Manifest, bytes]:
    """Calibrated on frames spread evenly over the training videos, which it lists as seen."""
    manifest, frames, videos = backbone.manifest, lake.frames(dataset), _training_videos(lake, dataset)
    videos = videos[:: math.ceil(len(videos) / _CALIBRATION_FRAMES)]
    jpegs: list[bytes] = []
    boxes: list[Box | None] = []
    for stored in (frames[video.video_id] for video in videos):
        rows = np.unique(np.linspace(0, len(stored), _CALIBRATION_FRAMES // len(videos) + 2, dtype=int)[1:-1])
        jpegs += [next(stored.batches(["jpeg"], 1, row))["jpeg"][0].as_py() for row in rows]
        boxes += map(Pictures(stored, manifest.finds_picture).located().box, rows)
    network = with_weights_of(backbone, build_network(manifest))
    weights = int8_module().to_int8(network, decode(jpegs, (manifest.settings["size_px"],) * 2, boxes=boxes))
    seen = {video_key(dataset, video.video_id): frames[video.video_id].fingerprint for video in videos}
    hashes = {*manifest.content_hashes, *(video.content_hash for video in videos if video.content_hash)}
    changes = {"precision": INT8, "trained_on": seen | manifest.trained_on, "content_hashes": sorted(hashes)}
    return _derived(manifest, name, fingerprint(made_from, seen), changes), weights


@torch.no_grad()
def _accuracies(
    model: Bundle,
    int8_backbone: Bundle,
    phases: list[str],
    positions: np.ndarray,
    work: tuple[VideoInputs, Stored],
) -> Sequence[float]:
    """On one video, before and after; nothing if it has no true label."""
    (source, frames), manifest = work, model.manifest
    truth = phase_ids(source.labels, source.grid()[1], phases)
    known = truth != UNLABELLED
    if not known.any():
        return ()
    extractor, ensemble = loaded(FeatureExtractor, int8_backbone), loaded(Recognizer, model).network
    batches = Pictures(frames, int8_backbone.finds_picture).batches(extractor.batch_size)
    features = np.concatenate([extractor.encode(batch.jpegs, batch.views).vectors for batch in batches])
    before = source.load(manifest)
    after = np.concatenate([features, before[:, features.shape[1] :]], axis=1)
    member = manifest.held_out.get(video_key(source.video.dataset, source.video.video_id))

    def accuracy(inputs: np.ndarray) -> float:
        logits = ensemble.unbroken(torch.from_numpy(inputs), manifest.sampling.fps, member)
        return float((positions[logits.argmax(dim=1).numpy()] == truth)[known].mean())

    return accuracy(before), accuracy(after)
