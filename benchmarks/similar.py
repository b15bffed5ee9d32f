"""Similar moments among a million frames of synthetic features, against reading them all for each search.

`python -m benchmarks.similar VIDEOS` changes the size, and `LAKE` in its place searches that lake.
"""

import statistics
import sys
import tempfile
import time

import numpy as np

from benchmarks.measuring import measure
from surglake.inference.similar import Moments, describe
from surglake.lake import Lake
from surglake.lake.samples import matrix
from surglake_schemas.tables import FEATURES, IMPORTED
from tests.feature_lake import add_features, drifting_features

VIDEOS, FRAMES, WIDTH, SEARCHES = 400, 2500, 384, 30


def brute_force(videos, queries, tool_count):
    """For each (video id, row): the nearest frame of each of the eight nearest other videos."""

    def read(video_id):
        return describe(matrix(videos[video_id].read(["vector"])["vector"]), tool_count)

    asked, best = np.stack([read(video_id)[row] for video_id, row in queries]), {}
    for video_id in videos:
        scores = read(video_id) @ asked.T
        best[video_id] = scores.max(axis=0), scores.argmax(axis=0)
    return [
        {(v, best[v][1][n]) for v in sorted(best.keys() - {own}, key=lambda v: -best[v][0][n])[:8]}
        for n, (own, _) in enumerate(queries)
    ]


def search(lake):
    [(dataset, source)] = {(stored.slot.dataset, stored.slot.maker) for stored in lake.samples.all(FEATURES)}
    videos, moments, random = lake.current(FEATURES, dataset, source), Moments(lake), np.random.default_rng(0)
    tools = (
        [] if source == IMPORTED or not (made := lake.models.get(source).manifest).spots_tools else made.tools
    )
    queries = [(str(v), int(random.integers(len(videos[v])))) for v in random.choice(list(videos), SEARCHES)]
    first = measure(moments.like, dataset, *queries[0])
    cpu_s = time.process_time()
    later = [measure(moments.like, dataset, *query) for query in queries]
    cpu_s = (time.process_time() - cpu_s) / SEARCHES
    exact = measure(brute_force, videos, queries, len(tools))
    found = [{(m.video_id, m.frame_index) for m in each.result} for each in later]
    recall = sum(len(a & b) for a, b in zip(found, exact.result, strict=True)) / sum(map(len, exact.result))
    times_s = [each.seconds for each in later]
    print(
        f"Similar moments in {sum(map(len, videos.values())):,} frames: "
        f"median {statistics.median(times_s):.2f} s, "
        f"slowest {max(times_s):.2f} s, {cpu_s:.2f} CPU-s; the first {first.seconds:.1f} s; "
        f"reading every frame {exact.seconds:.1f} s; recall {recall:.3f}; "
        f"peak {max(each.peak_mb for each in (first, *later)):.0f} MB"
    )


def main(wanted=str(VIDEOS)):
    if not wanted.isdecimal():
        return search(Lake(wanted))
    with tempfile.TemporaryDirectory() as scratch:
        lake = Lake(f"{scratch}/lake")
        add_features(lake, ((f"v{n}", drifting_features(n, FRAMES, WIDTH)) for n in range(int(wanted))))
        return search(lake)


if __name__ == "__main__":
    main(*sys.argv[1:])
