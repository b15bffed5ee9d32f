"""`Lake.arrays` and the torch datasets, against values that the test writes into the lake."""

import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import surglake
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import Interval, Labels
from surglake_schemas.tables import FEATURES, IMPORTED
from tests.scored_lake import PHASES, add_videos, write

TRUTH = (Interval(0, 10, PHASES[2]), Interval(15, 50, PHASES[0]))
IDS = np.repeat([2, -1, 0, -1], [10, 5, 35, 10])
LENGTHS = {"a": 60, "b": 45, "c": 60}


def vectors(video_id):
    return np.random.default_rng(ord(video_id)).random((LENGTHS[video_id], 3), np.float32)


def add_features(lake, videos, source=IMPORTED):
    files = [write(lake, FEATURES, "d", v, v, source, range(LENGTHS[v]), vector=vectors(v)) for v in videos]
    lake.samples.commit(FEATURES, files)


@pytest.fixture
def filled(lake):
    add_videos(lake, {"a": "train", "b": "train", "c": "test"}, truth=TRUTH)
    add_features(lake, "abc")
    return lake


def test_arrays_hold_each_videos_features_and_the_labels_at_their_times(filled):
    assert list(filled.arrays()) == list(filled.arrays("d", split="all")) == ["a", "b", "c"]
    assert list(filled.arrays("d", split="test")) == ["c"] and filled.arrays(split="val") == {}
    for video_id, video in filled.arrays("d", split="train").items():
        count = LENGTHS[video_id]
        assert np.array_equal(video.features, vectors(video_id)) and video.features.flags.writeable
        assert np.array_equal(video["phases"], IDS[:count]) and np.array_equal(video.times_s, range(count))


def test_a_models_labels_are_no_labels(filled):
    filled.labels.ingest("d", {"c": Labels((TRUTH[0], TRUTH[1]._replace(origin="model")))})
    assert set(filled.arrays(split="test")["c"].phases[10:]) == {-1}


def test_doubts_and_gaps_are_refused(lake):
    add_videos(lake, {"a": "train", "b": "test"})
    with pytest.raises(SurglakeError, match="has no features"):
        lake.arrays()
    add_features(lake, "a")
    with pytest.raises(SurglakeError, match="1 of 2 videos, such as b, have no current features"):
        lake.arrays()
    with pytest.raises(UsageError, match="no split 'tset'"):
        lake.arrays(split="tset")
    add_features(lake, "a", "other@1")
    with pytest.raises(UsageError, match="features from imported, other@1"):
        lake.arrays(split="train")
    assert list(lake.arrays(split="train", backbone="imported")) == ["a"]


def test_workers_give_each_frame_once_with_its_own_label(filled):
    frames = pickle.loads(pickle.dumps(surglake.FrameDataset(filled.root.uri, split="train", size_px=8)))
    seen = []
    for batch in DataLoader(frames, batch_size=16, shuffle=True, num_workers=2):
        seconds = batch["time_s"].long()
        assert batch["image"].shape[1:] == (3, 8, 8) and batch["image"].dtype == torch.uint8
        assert (batch["image"].float().mean((1, 2, 3)) - 4 * seconds).abs().max() <= 1
        assert batch["phase"].tolist() == IDS[seconds].tolist()
        seen += zip(batch["video_id"], seconds.tolist(), strict=True)
    assert sorted(seen) == [(video_id, second) for video_id in "ab" for second in range(60)]


def test_frames_keep_their_size_and_take_a_transform_and_tool_labels(lake):
    add_videos(lake, {"a": "train"}, length=4, tools=["hook", "bag"])
    labels = Labels(tools=(Interval(1, 2, "bag"),), tool_spans=(Interval(0, 3, ""),))
    lake.labels.ingest("d", {"a": labels})
    frames = surglake.FrameDataset(lake, transform=lambda image: image.shape)
    assert [item["tools"].tolist() for item in frames] == [[0, 0], [0, 1], [0, 0], [-1, -1]]
    assert (frames[-1]["image"], frames[-1]["time_s"]) == ((3, 24, 32), 3)


def test_sequences_of_different_lengths_share_a_batch(filled):
    sequences = pickle.loads(pickle.dumps(surglake.SequenceDataset(filled, "d", split="train")))
    [batch] = DataLoader(sequences, batch_size=2, num_workers=1, collate_fn=sequences.collate)
    assert (batch["video_id"], batch["lengths"].tolist(), sequences.phases) == (["a", "b"], [60, 45], PHASES)
    assert np.array_equal(batch["features"][1, :45], vectors("b")) and not batch["features"][1, 45:].any()
    assert batch["phases"][1].tolist() == [*IDS[:45], *[-1] * 15]
