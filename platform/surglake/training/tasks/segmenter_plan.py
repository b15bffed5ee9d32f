"""Planning a segmenter: the size of its input, and the frames that it learns from."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

import numpy as np

from surglake.kinds.backbone import DEFAULT_TRUNK
from surglake.kinds.segmenter import SegmenterSettings
from surglake.lake import Lake
from surglake.lake.pools import Pool
from surglake.models.encoders import patch_px
from surglake.training.plan import Plan, Request, draft_manifest, settings_for
from surglake.training.starting import initial_network
from surglake.training.tasks.dino import DinoTask
from surglake.training.tasks.segmenter import SegmenterTask
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Video
from surglake_schemas.tables import GROUND_TRUTH, MASKS

_ENCODER_STRIDE_PX = 32


def plan(lake: Lake, request: Request) -> Plan:
    settings = settings_for(request)
    manifest, videos = draft_manifest(lake, request, settings, network={})
    is_mask2former = settings.architecture == "mask2former"
    if is_mask2former and settings.queries < len(manifest.classes):
        raise UsageError(f"{len(manifest.classes)} classes need as many queries, not {settings.queries}")
    network = {**_input_size(videos, settings), "embedding_width": settings.queries if is_mask2former else 0}
    manifest = manifest.model_copy(update={"network": network})
    if not request.start_from:
        initial_network(manifest, None)  # Fail before Ray starts.
    pool, examples = Pool.of(lake, manifest.datasets), []
    for dataset, own in groupby(videos, lambda video: video.dataset):
        frames, masks = lake.frames(dataset), lake.current(MASKS, dataset, GROUND_TRUTH)
        examples += [(v.split, frames[v.video_id], masks[v.video_id], pool.class_ids(dataset)) for v in own]
    task = DinoTask if settings.architecture == "dino" else SegmenterTask
    return Plan(manifest, settings, partial(task, manifest, examples))


def _input_size(videos: Sequence[Video], settings: SegmenterSettings) -> dict[str, int]:
    """The shape of the typical video, in whole cells of the encoder."""
    sides = np.median([(video.height, video.width) for video in videos], axis=0)
    zoom, cell_px = settings.short_side_px / sides.min(), _ENCODER_STRIDE_PX
    if settings.architecture == "dino":  # Its patches are coarse, so small frames are enlarged too.
        cell_px = _checked_patch_px(settings)
    else:
        zoom = min(1, zoom)
    height, width = (settings.size_px or max(2, round(side * zoom / cell_px)) * cell_px for side in sides)
    return {"height_px": height, "width_px": width}


def _checked_patch_px(settings: SegmenterSettings) -> int:
    if (side := patch_px(settings.encoder)) is None:
        raise UsageError(
            f"dino needs a timm vision transformer such as {DEFAULT_TRUNK}, not {settings.encoder!r}"
        )
    if settings.size_px and settings.size_px % side:
        raise UsageError(f"size_px must be a multiple of the encoder's patch, {side}, not {settings.size_px}")
    return side
