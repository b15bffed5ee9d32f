"""What a person must know before moving a video to another split."""

from surglake.lake import Lake
from surglake.lake.splits import kin_of
from surglake.scoring.leaks import find_leaks
from surglake_serving.review.models import Json


def consequences(lake: Lake, dataset: str, video_id: str) -> Json:
    kin = kin_of(lake, dataset, video_id)
    moved = [video.video_id for video in kin if video.dataset == dataset]
    in_use = {bundle.id: bundle for bundle in (*lake.models.live().values(), *lake.models.newest().values())}
    return {
        "with": [other for other in moved if other != video_id],
        "elsewhere": [(v.dataset, v.video_id, v.split) for v in kin if v.dataset != dataset and v.split],
        "learnt_by": [name for name, bundle in in_use.items() if find_leaks(lake, bundle, dataset, moved)],
    }
