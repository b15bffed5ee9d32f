"""A dataset `d` of synthetic features, which drift from frame to frame as a video's do."""

from dataclasses import asdict
from functools import cache

import numpy as np
from scipy.signal import lfilter

from surglake_schemas.records import Dataset, Video
from surglake_schemas.tables import DATASETS, FEATURES, IMPORTED
from tests.scored_lake import write


@cache
def _shape(width):
    shared = np.random.default_rng(0)
    axes = np.linalg.qr(shared.normal(size=(width, width))).Q * np.arange(1, width + 1) ** -0.6
    return 0.2 * shared.normal(size=width), axes


def drifting_features(seed, frames, width):
    """A shared mean, a patient's offset, a slow drift and noise, each with a few large directions."""
    (mean, axes), own = _shape(width), np.random.default_rng([1, seed])
    noise = own.standard_normal((frames, width), np.float32)
    drift = lfilter([0.3], [1, -0.95], noise, axis=0)
    return (mean + (own.normal(size=width) + drift + 0.3 * noise) @ axes.T).astype(np.float32)


def add_features(lake, features):
    """`features` yields each video's id and its (frames, width) array."""
    lake.rows.replace(DATASETS, [asdict(Dataset("d", "plain"))])
    files, videos = [], []
    for video_id, vectors in features:
        files.append(
            write(lake, FEATURES, "d", video_id, video_id, IMPORTED, range(len(vectors)), vector=vectors)
        )
        videos.append(Video("d", video_id, duration_s=len(vectors), frame_count=len(vectors), fps=1.0))
    lake.samples.commit(FEATURES, files)
    lake.save_videos(videos)
