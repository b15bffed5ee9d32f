"""A whole phase model in this process: frames to features and graphs, and those to phases."""

import logging
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from threading import Event
from typing import TYPE_CHECKING

import torch

from surglake.bundle import Bundle
from surglake.devices import choose_device
from surglake.inference.encoding import Encoding, from_graphs, model_input
from surglake.inference.recognizer import Recognizer
from surglake.inference.stream import Stream, StreamState
from surglake.inference.stream_state import Encode, Encoded, look_at
from surglake.lake import Lake
from surglake.models.runtime import thread_for_each_core
from surglake.storage import Location
from surglake.timeline import Timeline
from surglake.video import VideoInfo, first_sample_from, probe, sample_jpegs
from surglake.video.container import VideoError
from surglake.video.finder import PictureFinder, View
from surglake.video.sampling import JpegSample
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import PHASE_MODEL, Manifest

if TYPE_CHECKING:
    from surglake.inference.features import FeatureExtractor
    from surglake.inference.segmenter import Segmenter, SharedPass

_SAMPLES_PER_STRETCH = 128
_log = logging.getLogger("surglake.inference")


def load_model(
    model: str | os.PathLike[str],
    lake: Lake | str | os.PathLike[str] | None = None,
    *,
    device: str | None = None,
) -> "PhaseModel":
    """`model` is a name, `name@version` or an exported folder.

    `device` is auto, cpu, cuda or cuda:N. It and `lake` default as on the command line.
    """
    choose_device(device)  # One that does not work is refused whatever the model.
    opened = lake if isinstance(lake, Lake) else Lake(lake)
    return PhaseModel(opened.models.get(os.fspath(model), [PHASE_MODEL]), device)


def check_reads_video(manifest: Manifest) -> None:
    for table, source in manifest.inputs.items():
        if source not in manifest.parents.values():
            read = {"tool_labels": "tool labels", "features": "imported features"}.get(
                table, "ground-truth masks"
            )
            raise UsageError(
                f"{manifest.id} was trained on {read} and cannot read a video. Ingest such data, "
                f"then run `surglake predict --dataset NAME --model {manifest.id}`"
            )


class PhaseModel:
    def __init__(self, bundle: Bundle, device: str | None = None) -> None:
        """`device` is for the image networks. The recognizer is small, and runs on the CPU."""
        self.bundle, self.manifest = bundle, bundle.manifest
        self.recognizer = Recognizer(bundle)
        self.backbone: FeatureExtractor | None = None
        self.segmenter: Segmenter | None = None
        self._shared: SharedPass | None = None
        if "backbone" in bundle.parents and not self.manifest.shares_trunk:
            from surglake.inference import features

            self.backbone = features.FeatureExtractor(bundle.parents["backbone"], device)
        if "segmenter" in bundle.parents:
            from surglake.inference import segmenter
            from surglake.inference.spotting import load_spotter

            self.segmenter = segmenter.Segmenter(bundle.parents["segmenter"], device)
            if self.manifest.shares_trunk:
                backbone = bundle.parents["backbone"]
                self._shared = segmenter.SharedPass(self.segmenter, backbone.manifest, load_spotter(backbone))

    @property
    def phases(self) -> list[str]:
        return self.manifest.phases

    def encode(self, jpegs: Sequence[bytes], views: Sequence[View] | None = None) -> Encoding:
        """The recognizer's input for these frames. Without `views`, they are a video's first samples."""
        if self._shared:
            features, masks = self._shared.encode(jpegs, views)
            return model_input(features, from_graphs(self.manifest, self._shared.segmenter.graphs_of(masks)))
        return model_input(
            self.backbone.encode(jpegs, views) if self.backbone else None,
            from_graphs(self.manifest, self.segmenter.graphs(jpegs, views)) if self.segmenter else None,
        )

    def predict(self, video: str | os.PathLike[str] | Location) -> Timeline:
        """Sample the video as the training videos were, and give a phase for each sample.

        Doubts about the file, such as that it was cut off, are logged, and are in the timeline's `warnings`.
        """
        check_reads_video(self.manifest)
        info = probe(source := Location.of(video))
        warnings = tuple(info.warnings(source.name))
        for warning in warnings:
            _log.warning("Warning: %s", warning)
        return replace(self.recognizer.run(self.encode_video(source, info)), warnings=warnings)

    def stream(self, state: StreamState | None = None) -> Stream:
        """A live stream: a new one, or one that continues from an earlier stream's `state`."""
        check_reads_video(self.manifest)
        return Stream(self.recognizer, self._encode_live, state)

    def _encode_live(self, request: Encode) -> Encoded:
        jpegs, views, [finder] = look_at(self.bundle, [request])
        return Encoded(self.encode(jpegs, views), finder)

    def encode_video(self, video: Location, info: VideoInfo | None = None) -> Iterator[Encoding]:
        """The recognizer's input for a video, a batch of samples at a time."""
        info, cores = info or probe(video), torch.get_num_threads()
        count = first_sample_from(info.duration_s, self.manifest.sampling.fps)
        if not count:
            raise VideoError(video.name, "has no frames")
        if cores == 1 or not info.is_seekable:
            finder = PictureFinder()
            for batch in self._batches(video, range(count)):
                yield self.encode([sample.jpeg for sample in batch], self._views(finder, batch))
            return
        rounds = math.ceil(count / (cores * _SAMPLES_PER_STRETCH))
        size = math.ceil(count / (cores * rounds))
        stretches = [range(count)[start : start + size] for start in range(0, count, size)]
        yield from self._encode_side_by_side(video, stretches)

    def _encode_side_by_side(self, video: Location, stretches: list[range]) -> Iterator[Encoding]:
        """Only the finder, which is quick, must take the stretches in turn."""
        finder, turns = PictureFinder(), [Event() for _ in range(len(stretches) + 1)]
        turns[0].set()

        def encode(number: int) -> list[Encoding]:
            try:
                batches = list(self._batches(video, stretches[number]))
                turns[number].wait()
                views = [self._views(finder, batch) for batch in batches]
            finally:
                turns[number + 1].set()
            return list(map(self.encode, ([sample.jpeg for sample in batch] for batch in batches), views))

        with thread_for_each_core(len(stretches)) as pool:
            for encodings in pool.map(encode, range(len(stretches))):
                yield from encodings

    def _views(self, finder: PictureFinder, samples: list[JpegSample]) -> list[View] | None:
        return [finder.see(each.jpeg, each.time_s) for each in samples] if self.bundle.finds_picture else None

    def _batches(self, video: Location, samples: range) -> Iterator[list[JpegSample]]:
        size = min(part.batch_size for part in (self.backbone, self.segmenter) if part)
        sampled = sample_jpegs(video, self.manifest.sampling, samples, tone_map=self.manifest.tone_maps)
        next_index = samples.start
        while batch := list(islice(sampled, size)):
            next_index += len(batch)
            yield batch
        if next_index != samples.stop:
            raise VideoError(
                video.name, f"cannot be decoded after {next_index / self.manifest.sampling.fps:g} s"
            )
