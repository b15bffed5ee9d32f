"""Folders whose images are numbered one by one, though they are only a sample of the labelled frames."""

from collections import Counter

from surglake.readers.collection import Collection
from surglake.readers.records import Recording
from surglake_schemas.settings.ingest import IngestSettings

_SPARE_IMAGES = 2
"""Tools that extract frames differ by so many in what they keep of a video's end."""


def set_image_rates(collection: Collection, settings: IngestSettings) -> None:
    """The rate is that which most folders' labels show. A folder that lacks images then fails to fit it."""
    folders = [r for r in collection.recordings.values() if r.stills and not r.is_sparse and not r.videos]
    fps = settings.images_fps
    if fps is None:
        folders = [r for r in folders if min(r.stills) <= 1 and len(r.stills) >= 0.9 * max(r.stills)]
        rates = Counter(_rate_by_labels(r, settings) for r in folders if r.phases and r.phases.covers_video)
        fps = next((rate for rate, count in rates.items() if 2 * count > rates.total()), None)
        if fps and collection.layout != "cholec80":  # Which is given out so.
            collection.warnings.append(
                f"The labels count more frames than there are images, which were read as {fps:g} a second. "
                "For another rate, set images_fps"
            )
    for recording in folders:
        recording.images_fps = fps


def _rate_by_labels(recording: Recording, settings: IngestSettings) -> float | None:
    """A whole number of images a second, or of seconds an image, that ends where per-frame labels do."""
    phases, label_fps = recording.phases, settings.source_fps or recording.source_fps
    if not phases or not label_fps or phases.first_frame is None:
        return None
    images = max(recording.stills) - min(recording.stills) + 1
    duration_s = phases.frames / label_fps
    if duration_s <= 0:
        return None
    fps = images / duration_s
    whole = float(round(fps)) if fps > 0.75 else 1 / round(1 / fps)
    # Fewer images than one a second, with labels that count seconds, are more likely a folder cut short.
    is_sample = whole <= label_fps / 2 and (whole >= 1 or label_fps > 5)
    allowed = min(_SPARE_IMAGES, 0.1 * images) + (phases.step or 1) / label_fps * whole
    return whole if is_sample and abs(images - duration_s * whole) <= allowed else None
