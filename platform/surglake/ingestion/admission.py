"""Which new ids a dataset takes. A name that slips in may be a patient's, and old table versions keep it."""

from collections.abc import Mapping

from surglake.readers.collection import Collection
from surglake.readers.names import VideoNames
from surglake_schemas.records import Video


def admit(stored: Mapping[str, Video], collection: Collection) -> None:
    """Labels that come alone take the id of the stored video they mean. What is left out is reported."""
    filmed = [video for video in stored.values() if video.max_short_side_px]
    has_pixels = any(recording.videos or recording.stills for recording in collection.recordings.values())
    if filmed and not has_pixels:
        match_stored_videos(collection, stored, VideoNames(stored))
    elif not collection.gives_ids and any(video.source_stamp and not video.source for video in filmed):
        for video_id in [video_id for video_id in collection.recordings if video_id not in stored]:
            collection.leave_out(video_id, "this dataset has neutral ids, so give it an id in a videos.csv")


def match_stored_videos(collection: Collection, stored: Mapping[str, Video], names: VideoNames) -> None:
    for name, recording in list(collection.recordings.items()):
        if name in stored:
            continue
        found = sorted(names.find(name))
        if len(found) == 1:
            collection.merge([recording], found[0])
        elif found:
            collection.leave_out(name, f"it could be {' or '.join(found[:5])}")
        else:
            collection.leave_out(name, "the dataset has no video with this id. Ingest the video first")
