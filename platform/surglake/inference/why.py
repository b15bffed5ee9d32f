"""A temporal model's evidence at a moment of a video file or of the lake, with the frames that show it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from surglake.bundle import Bundle
from surglake.inference.encoding import Encoding
from surglake.inference.evidence import LEAST_WEIGHT, Evidence, weigh_evidence
from surglake.inference.explaining import check_phase, sample_at
from surglake.inference.inputs import VideoInputs, video_inputs
from surglake.inference.model_cache import loaded
from surglake.inference.parts import encode_parts
from surglake.inference.phase_model import PhaseModel
from surglake.inference.spotting import PatchNetwork
from surglake.lake import Lake
from surglake.lake.hiding import hiding_for
from surglake.storage import Location
from surglake.video import first_sample_from, probe, sample_jpegs
from surglake.video.finder import Box
from surglake.video.hiding import NOTHING, Hiding
from surglake_schemas.errors import SurglakeError
from surglake_schemas.manifest import INT8
from surglake_schemas.tables import FEATURES

_MOST_FRAMES = 3
"""Each costs a pass of the backbone."""


class Why(NamedTuple):
    evidence: Evidence
    frames: dict[str, bytes]
    """For each of the weightiest tools: the JPEG of its sighting, as it may be shown."""


def why_in_video(
    model: Bundle, video: Location, time_s: float, phase: str | None = None, *, reveal: bool = False
) -> Why:
    """The video is read from its start, since the answer depends on all that came before."""
    check_phase(model, phase)
    manifest, info = model.manifest, probe(video)
    fps = manifest.sampling.fps
    row = sample_at(model, time_s, first_sample_from(info.duration_s, fps))
    needed = info if manifest.offline else replace(info, duration_s=(row + 1) / fps)
    batches = list(encode_parts(PhaseModel(model), [video], [needed]))
    views = [view for _, batch in batches for view in batch or ()]

    def frame(row: int) -> tuple[bytes, Box | None]:
        [sample] = sample_jpegs(video, manifest.sampling, range(row, row + 1), tone_map=manifest.tone_maps)
        return sample.jpeg, views[row].box if views else None

    evidence = weigh_evidence(model, Encoding.join([encoding for encoding, _ in batches]), row, phase)
    return _located(model, evidence, frame, NOTHING if reveal else Hiding())


def why_in_lake(
    lake: Lake,
    model: Bundle,
    dataset: str,
    video_id: str,
    time_s: float,
    phase: str | None = None,
    *,
    reveal: bool = False,
) -> Why:
    """From the stored features, with no video file."""
    if (inputs := video_inputs(lake, dataset, model.manifest.inputs).get(video_id)) is None:
        raise SurglakeError(
            f"{dataset!r} holds nothing of {video_id!r} that {model.id} can read: check the id, "
            f"or run `surglake predict --dataset {dataset} --model {model.id}`"
        )
    return why_stored(lake, model, inputs, time_s, phase, reveal=reveal)


def why_stored(
    lake: Lake, model: Bundle, inputs: VideoInputs, time_s: float, phase: str | None, *, reveal: bool = False
) -> Why:
    check_phase(model, phase)
    video = inputs.video
    if video.fps != model.manifest.sampling.fps or len(inputs.grid()[0]) < video.frame_count:
        raise SurglakeError(
            f"{model.id} needs an input for every sample, at {model.manifest.sampling.fps:g} fps"
        )
    evidence = weigh_evidence(
        model, inputs.encoding(model), sample_at(model, time_s, video.frame_count), phase
    )
    if (frames := lake.frames(video.dataset).get(video.video_id)) is None:
        return Why(evidence, {})

    def frame(row: int) -> tuple[bytes, Box | None]:
        [jpeg], [box] = frames.take("jpeg", [row]), inputs.stored[FEATURES.name].take("picture", [row])
        return jpeg, box

    return _located(model, evidence, frame, hiding_for(lake, video.dataset, video.video_id, reveal=reveal))


def _located(
    model: Bundle, evidence: Evidence, frame: Callable[[int], tuple[bytes, Box | None]], hiding: Hiding
) -> Why:
    if not model.spotted_tools:
        return Why(evidence, {})
    weighty = [(c.tool, c.sighting) for c in evidence.clues if c.tool and c.without.weight >= LEAST_WEIGHT]
    boxes, frames, backbone = {}, {}, model.parents["backbone"]
    for tool, sighting in weighty[:_MOST_FRAMES]:
        assert sighting is not None
        jpeg, box = frame(sighting.frame_index)
        if backbone.manifest.precision != INT8:  # Which gives only the scores.
            boxes[tool] = loaded(PatchNetwork, backbone).guess(jpeg, box).patches[tool]
        frames[tool] = hiding.jpeg(jpeg, sighting.time_s)
    return Why(evidence.with_boxes(boxes), frames)
