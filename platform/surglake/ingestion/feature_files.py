"""Which axis of a `.npy` file is time, and whether the array fits its video and the dataset."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from surglake.ingestion.payloads import FeatureArray, feature_shape
from surglake.ingestion.tasks import ONE_VIDEOS_ERRORS
from surglake.lake import Lake
from surglake.readers.collection import Collection
from surglake.readers.records import Recording
from surglake.storage import Location
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Video
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FEATURES, FRAMES, IMPORTED

Shape = tuple[int, int]
_USUAL_WIDTHS = (384, 512, 768, 1024, 1280, 1536, 2048, 2304, 4096)
_SAY_WHICH = "give the setting `features_axes=time,width` or the setting `features_axes=width,time`"


def orient_features(lake: Lake, dataset: str, collection: Collection, settings: IngestSettings) -> None:
    """Mark the arrays that are stored width first, and fail those of another width than the rest.

    Every header is read, so that the verdict does not depend on which files have changed.
    """
    recordings = collection.recordings
    files = {video_id: r.features.location for video_id, r in recordings.items() if r.features}
    with ThreadPoolExecutor(16) as pool:
        shapes = {v: shape for v, shape in zip(files, pool.map(_shape, files.values()), strict=True) if shape}
    if not shapes:
        return
    others = (rows for v, rows in lake.samples.index(FEATURES, dataset, IMPORTED).items() if v not in files)
    width = next((len(next(rows.batches(["vector"], 1))["vector"][0]) for rows in others), None)
    if settings.features_axes:
        axis = settings.features_axes.split(",").index("width")
        width = width or Counter(shape[axis] for shape in shapes.values()).most_common(1)[0][0]
    else:
        width = width or _shared_width(shapes, recordings, settings)
        counts = Counter(shape.index(width) for shape in shapes.values() if shape.count(width or 0) == 1)
        axis = 0 if counts[0] > counts[1] else 1
    filmed = lake.samples.index(FRAMES, dataset)
    for video_id, shape in shapes.items():
        recording, described = recordings[video_id], f"{files[video_id].name} has the shape {shape}"
        if width is None and len(set(shapes.values())) > 1:
            recording.problems.append(f"{described}, unlike the others: all arrays must have one width")
        elif width is None:
            has_length = recording.videos or recording.stills or video_id in filmed
            if shape[0] in _USUAL_WIDTHS and shape[1] not in _USUAL_WIDTHS and not has_length:
                recording.problems.append(f"{described}, and either axis could be time: {_SAY_WHICH}")
        elif shape[axis] == width or (width in shape and not settings.features_axes):
            recording.is_width_first = (axis if shape[axis] == width else 1 - axis) == 0
        else:
            recording.problems.append(f"{described}, unlike the others: all arrays must be {width} wide")


def describe_features(
    source: Location, recording: Recording, video: Video, settings: IngestSettings
) -> FeatureArray:
    """Beside a video, the array must fill it. That settles its axes where nothing else has."""
    shape, fps = feature_shape(source), _rate(recording, settings, video.fps)
    if not fps:
        raise SurglakeError(
            f"{source.name} comes with no rate: give one, such as the setting `features_fps=1`"
        )
    time_axis = 1 if recording.is_width_first else 0
    if video.duration_s is not None:
        if recording.is_width_first is None:
            time_axis = _axis_ending_at(shape, video.duration_s * fps) or 0
        if (
            abs(shape[time_axis] / fps - video.duration_s) > settings.label_tolerance_s + 1 / fps
            or not video.fps
        ):
            raise SurglakeError(
                f"{source.name} has {shape[time_axis]} rows, which at {fps:g} a second do not fill the "
                f"video's {video.duration_s:.1f} s: set features_fps, or features_axes"
            )
    return FeatureArray(source, shape[time_axis], shape[1 - time_axis], fps, time_axis == 1)


def _shape(source: Location) -> Shape | None:
    try:
        return feature_shape(source)
    except ONE_VIDEOS_ERRORS:
        return None  # Examining its video names the fault.


def _rate(recording: Recording, settings: IngestSettings, video_fps: float | None = None) -> float | None:
    given_fps = settings.fps if "fps" in settings.model_fields_set else None
    return settings.features_fps or recording.features_fps or video_fps or given_fps


def _axis_ending_at(shape: Shape, rows: float) -> int | None:
    fits = [abs(length - rows) < max(1, min(0.05 * rows, 3), 0.002 * rows) for length in shape]
    return fits.index(True) if fits.count(True) == 1 else None


def _shared_width(
    shapes: Mapping[str, Shape], recordings: Mapping[str, Recording], settings: IngestSettings
) -> int | None:
    """Videos differ in length and agree in width. Where they are equally long, their labels may tell."""
    (first, in_first), (second, in_second) = (
        Counter(shape[axis] for shape in shapes.values()).most_common(1)[0] for axis in (0, 1)
    )
    votes = Counter(_width_by_labels(shape, recordings[v], settings) for v, shape in shapes.items())
    if 2 * votes[second] > len(shapes) and 2 * in_second > len(shapes):
        return second
    if 2 * in_first > len(shapes) and (in_first > in_second or 2 * votes[first] > len(shapes)):
        return first
    return second if in_second > 1 and len(set(shapes.values())) > 1 else None


def _width_by_labels(shape: Shape, recording: Recording, settings: IngestSettings) -> int | None:
    """Time is the axis that ends where the labels do, and never a second axis that is too short for them."""
    phases, fps = recording.phases, _rate(recording, settings)
    label_fps = (settings.source_fps or recording.source_fps) if phases and phases.in_frames else 1
    if not (phases and fps and label_fps):
        return None
    rows = phases.end / label_fps * fps
    if not phases.is_open and (time_axis := _axis_ending_at(shape, rows)) is not None:
        return shape[1 - time_axis]
    return shape[1] if shape[1] < rows else None
