"""The phases of a surgery that was recorded in several files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from surglake.inference.encoding import Encoding
from surglake.inference.phase_model import PhaseModel, check_reads_video
from surglake.storage import Location
from surglake.timeline import Timeline
from surglake.video import VideoInfo, first_sample_from, probe, sample_jpegs
from surglake.video.container import VideoError
from surglake.video.finder import PictureFinder, View

_BATCH = 16


def predict_parts(model: PhaseModel, files: Sequence[Location]) -> Timeline:
    """The files play in turn on one clock, as they do for `ingest`."""
    if len(files) == 1:
        return model.predict(files[0])
    infos = [probe(file) for file in files]
    encodings = (encoding for encoding, _ in encode_parts(model, files, infos))
    warnings = (text for file, info in zip(files, infos, strict=True) for text in info.warnings(file.name))
    return replace(model.recognizer.run(encodings), warnings=tuple(warnings))


def encode_parts(
    model: PhaseModel, files: Sequence[Location], infos: Sequence[VideoInfo]
) -> Iterator[tuple[Encoding, list[View] | None]]:
    """A batch of samples at a time, with where the picture lies in each."""
    check_reads_video(manifest := model.manifest)
    finder, offset_s, fps = PictureFinder(), 0.0, manifest.sampling.fps
    for file, info in zip(files, infos, strict=True):
        wanted = range(first_sample_from(offset_s, fps), first_sample_from(offset_s + info.duration_s, fps))
        samples, count = (
            sample_jpegs(file, manifest.sampling, wanted, offset_s, tone_map=manifest.tone_maps),
            0,
        )
        while batch := list(islice(samples, _BATCH)):
            views = (
                [finder.see(each.jpeg, each.time_s) for each in batch] if model.bundle.finds_picture else None
            )
            count += len(batch)
            yield model.encode([sample.jpeg for sample in batch], views), views
        if count < len(wanted):
            raise VideoError(file.name, f"cannot be decoded after {count / fps:g} s")
        offset_s += info.duration_s
