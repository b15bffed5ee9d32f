"""Similar moments, against a search of every frame."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from surglake.inference.similar import Moments
from surglake.upkeep.erasure import erase
from surglake.upkeep.subject import find_subject
from surglake_schemas.errors import SurglakeError
from tests.feature_lake import add_features, drifting_features
from tests.scored_lake import add_videos


@pytest.mark.parametrize("memory_bytes", [2**30, 2**20])
def test_the_nearest_frames_are_those_of_brute_force(lake, memory_bytes):
    features = {f"v{n}": drifting_features(n, 3300 if n % 6 == 1 else 200, 256) for n in range(24)}
    add_features(lake, features.items())
    moments, hits = Moments(lake, memory_bytes), []
    for row in range(0, 200, 20):
        likeness = {v: cosine_similarity(rows, features["v0"][[row]])[:, 0] for v, rows in features.items()}
        nearest = sorted(likeness, key=lambda v: -likeness[v].max())[1:9]
        found = moments.like("d", "v0", row + 0.5)
        assert [m.similarity for m in found] == pytest.approx(
            [likeness[m.video_id][m.frame_index] for m in found], abs=1e-5
        )
        hits += [(v, likeness[v].argmax()) in {(m.video_id, m.frame_index) for m in found} for v in nearest]
    assert np.mean(hits) >= 0.95
    assert sum(codes.nbytes for codes in moments._sketches.codes.values()) <= memory_bytes


def test_a_search_follows_the_lake(lake):
    features = {name: drifting_features(n, 30, 16) for n, name in enumerate("abc")}
    add_features(lake, features.items())
    moments = Moments(lake)
    assert {m.video_id for m in moments.like("d", "a", 7)} == {"b", "c"}

    add_features(lake, [("mirror", features["a"][::-1].copy())])
    erase(lake, find_subject(lake, "b"))
    first, second = moments.like("d", "a", 7)
    assert (first.video_id, first.time_s, second.video_id) == ("mirror", 22, "c")
    assert first.similarity == pytest.approx(1)
    assert len(moments._sketches.codes) == 3


def test_a_video_without_features_says_how_to_get_them(lake):
    add_videos(lake, {"a": "train"})
    with pytest.raises(SurglakeError, match="surglake predict --dataset d"):
        Moments(lake).like("d", "a", 0)
