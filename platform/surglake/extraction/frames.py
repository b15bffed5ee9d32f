"""The frames that an image network is to read."""

from collections.abc import Collection

from surglake.bundle import Bundle
from surglake.inference.pictures import Pictures
from surglake.lake import Lake
from surglake.scheduling import Mapper
from surglake_schemas.tables import SampleTable

FRAMES_PER_TASK = 256


def frame_sources(
    lake: Lake,
    table: SampleTable,
    dataset: str,
    network: Bundle,
    mapper: Mapper,
    only: Collection[str] | None,
) -> dict[str, tuple[Pictures, int]]:
    """For `fill`. A video that several tasks will share has its picture found first, once."""
    videos = {
        video_id: Pictures(frames, network.manifest.finds_picture)
        for video_id, frames in lake.frames(dataset).items()
        if only is None or video_id in only
    }
    done = lake.current(table, dataset, network.id)
    shared = [
        p for v, p in videos.items() if p.are_cropped and len(p.frames) > FRAMES_PER_TASK and v not in done
    ]
    if shared:
        videos |= {pictures.frames.slot.video_id: pictures for pictures in mapper(_located, shared)}
    return {video_id: (pictures, len(pictures.frames)) for video_id, pictures in videos.items()}


def _located(pictures: Pictures) -> Pictures:
    try:
        return pictures.located()
    except Exception:  # The video's own tasks meet it again, and record it without stopping the others.
        return pictures
