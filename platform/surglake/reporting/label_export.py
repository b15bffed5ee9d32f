"""A dataset's labels as files, which `labels import` reads back as they were."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from surglake.lake import Lake
from surglake.lake.access_log import log_download
from surglake.reporting.label_formats import FORMATS, Labelled
from surglake.storage import Location
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Labels

_PARTS = {"timestamps": "timestamps", "out_of_body": "marks of out of body", "tool_spans": "tool labels"}


@dataclass(frozen=True)
class Exported:
    """What `export_labels` wrote. `files` are relative to `folder`."""

    dataset: str
    folder: str
    videos: list[str]
    files: list[str]
    warnings: list[str] = field(default_factory=list)


def export_labels(
    lake: Lake,
    folder: str | os.PathLike[str],
    dataset: str | None = None,
    *,
    format: str = "csv",
    annotator: str | None = None,
    video_ids: Collection[str] = (),
) -> Exported:
    """Write the current labels into a new or empty folder.

    Args:
        lake: The lake.
        folder: A folder, or `s3://bucket/prefix`.
        dataset: Needed if the lake holds several.
        format: `csv`, `cholec80`, `elan` or `label-studio`.
        annotator: Write this person's own phases. By default, the truth.
        video_ids: By default, every video. The annotation tools get unlabelled ones too, to label.
    """
    record, target = lake.dataset(dataset), Location.of(folder)
    if (chosen := FORMATS.get(format.lower().replace("_", "-"))) is None:
        raise UsageError(f"There is no format {format!r} (formats: {', '.join(FORMATS)})")
    if target.walk():
        raise UsageError(f"{target} is not empty, and may hold labels that were edited: name a new folder")
    videos = {video.video_id: video for video in lake.videos(record.dataset) if not video.is_recording}
    if unknown := sorted(set(video_ids) - videos.keys()):
        raise UsageError(f"{record.dataset!r} has no video {unknown[0]!r}")
    if annotator is None:
        labels = {v: replace(found, tags=()) for v, found in lake.labels.read(record.dataset).items()}
    else:
        annotator = lake.annotators.spelt(record.dataset, [annotator])[annotator]
        people = lake.annotators.read(record.dataset)
        labels = {v: Labels(own[annotator]) for v, own in people.items() if annotator in own}
    labelled = [Labelled(videos[v], labels.get(v, Labels())) for v in sorted(set(video_ids) or videos)]
    kept = [each for each in labelled if chosen.holds(each.labels)]
    if not kept:
        whose = f" by {annotator}" if annotator else ""
        raise UsageError(f"{record.dataset!r} has no labels{whose} that the format {format} can hold")
    files = []
    for name, text in chosen.write(kept, record, annotator or ""):
        (target / name).write_bytes(text.encode())
        files.append(name)
    log_download(lake, "labels", [(record.dataset, each.video.video_id) for each in kept])
    warnings = [
        f"The format {format} has no place for {what}: use {other} for those"
        for part, what in _PARTS.items()
        for other in [next(name for name, known in FORMATS.items() if part in known.parts)]
        if part not in chosen.parts and any(getattr(each.labels, part) for each in labelled)
    ]
    return Exported(record.dataset, str(target), [each.video.video_id for each in kept], files, warnings)
