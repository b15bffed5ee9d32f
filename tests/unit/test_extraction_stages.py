"""The stages of extraction on threads: what they store, how they overlap, and which faults fail a video."""

import errno
import io
from functools import partial
from itertools import count
from threading import Event

import numpy as np
import pytest
from PIL import Image

from surglake.extraction import faults, frames
from surglake.extraction.fill import fill
from surglake.extraction.stages import Stages, on_threads
from surglake.inference.pictures import Pictures
from surglake.lake.samples import Slot, Stored, matrix
from surglake.models.pixels import decode
from surglake.prefetching import map_ahead
from surglake_schemas.errors import DamageError, StorageError, SurglakeError
from surglake_schemas.tables import FAILURES, FEATURES, FRAMES
from tests.served import copy_of

SIZE = (8, 8)
THROTTLED = OSError("AWS Error SLOW_DOWN during GetObject operation")


@pytest.fixture
def lake(phantom_lake, tmp_path, monkeypatch):
    monkeypatch.setattr(faults, "WAITS_S", (0, 0, 0))
    monkeypatch.setattr(frames, "FRAMES_PER_PIECE", 13)
    lake = copy_of(phantom_lake, tmp_path)
    lake.samples.remove(FEATURES, "phantom", lake.frames("phantom"))
    return lake


def pixels_as_features(piece):
    return {"vector": piece.pixels.reshape(len(piece.rows), -1)}


def extract(lake, network=pixels_as_features, run=on_threads, only=("eye01", "eye02")):
    backbone = lake.models.get("phases-backbone")
    return frames.fill_from_frames(lake, FEATURES, "phantom", backbone, Stages(SIZE, network), run, only)


def assert_stored_as_one_pass_gives(lake, videos=("eye01", "eye02")):
    stored = lake.current(FEATURES, "phantom", "phases-backbone@1")
    assert sorted(stored) == list(videos) and not len(lake.rows.read(FAILURES))
    for video_id, rows in stored.items():
        pictures = Pictures(lake.frames("phantom")[video_id], True)
        [(jpegs, views, columns)] = pictures.batches(len(pictures.frames))
        expected = decode(jpegs, SIZE, boxes=[view.box for view in views]).permute(0, 2, 3, 1).flatten(1)
        found = rows.read()
        assert np.array_equal(matrix(found["vector"]), expected)
        assert [found[name].to_pylist() for name in ("frame_index", "has_signal")] == [
            columns[name] for name in ("frame_index", "has_signal")
        ]


def failing_at(calls, error, function):
    numbers = count()

    def flaky(*arguments):
        if next(numbers) in calls:
            raise error
        return function(*arguments)

    return flaky


@pytest.mark.parametrize(
    ("owner", "method", "error"),
    [(Stored, "open", THROTTLED), (Slot, "write", StorageError("The store does not answer"))],
)
def test_a_fault_of_the_store_fails_no_video(lake, monkeypatch, owner, method, error):
    with monkeypatch.context() as patch:
        patch.setattr(owner, method, failing_at({3, 11}, error, getattr(owner, method)))
        assert sorted(extract(lake).computed) == ["eye01", "eye02"]
    assert_stored_as_one_pass_gives(lake)


def test_a_job_goes_on_from_the_piece_at_which_the_card_failed_however_often(lake, caplog):
    broken, inferred = set(), []

    def network(piece):
        if (key := (piece.slot.video_id, piece.rows)) not in broken and len(inferred) > len(broken):
            broken.add(key)
            raise RuntimeError("CUDA error: unspecified launch failure\nCompile with...")
        inferred.append(key)
        return pixels_as_features(piece)

    def in_series(stages, pieces):
        return (stages.write(stages.infer(stages.decode(piece))) for piece in stages.read(pieces))

    extract(lake, network, in_series)
    assert len(broken) > len(faults.WAITS_S) + 1 and len(inferred) == len(set(inferred))
    assert "Trying again in 0 s: RuntimeError: CUDA error: unspecified launch failure" in caplog.text
    assert_stored_as_one_pass_gives(lake)


def test_a_fault_that_stays_stops_the_job_and_keeps_what_is_whole(lake):
    def network(piece):
        if piece.slot.video_id == "eye02" and piece.rows.start:
            raise RuntimeError("CUDA out of memory")
        return pixels_as_features(piece)

    with pytest.raises(SurglakeError, match=r"after 4 attempts.*CUDA out of memory"):
        extract(lake, network)
    assert_stored_as_one_pass_gives(lake, ["eye01"])


@pytest.mark.parametrize("are_cropped", [False, True])
def test_a_frame_that_is_cut_off_fails_only_its_video(lake, monkeypatch, are_cropped):
    monkeypatch.setattr(frames, "Pictures", lambda stored, _: Pictures(stored, are_cropped))
    bad = lake.frames("phantom")["eye01"]
    rows = bad.read(["frame_index", "time_s", "jpeg"]).to_pydict()
    rows["jpeg"][30] = rows["jpeg"][30][:700]
    lake.samples.commit(FRAMES, [bad.slot.write([rows])])
    report = extract(lake)
    assert report.computed == ["eye02"] and "truncated" in report.failed["eye01"]


def test_other_tables_are_retried_too(lake):
    compute = failing_at({1}, THROTTLED, lambda *_: [{"frame_index": [0], "time_s": [0.0]}])
    sources = dict.fromkeys(["eye01", "eye02"], (None, 1))
    report = fill(lake, FEATURES, "phantom", "phases-backbone@1", sources, compute, map, 1)
    assert (report.computed, report.failed) == (["eye01", "eye02"], {})


def test_which_faults_may_pass():
    with pytest.raises(OSError) as not_an_image:
        Image.open(io.BytesIO(b"text"))
    lasting = [not_an_image.value, DamageError("A file is missing"), ValueError(), RuntimeError("shape")]
    assert not any(map(faults.is_transient, lasting))
    assert all(map(faults.is_transient, [THROTTLED, OSError(errno.ENOSPC, "No space"), MemoryError()]))


def test_later_pieces_are_decoded_and_earlier_ones_written_while_the_network_works(lake, monkeypatch):
    seen = {(stage, start): Event() for stage in ("decode", "write") for start in range(100)}

    def noting(name, stage, stages, piece):
        result = stage(stages, piece)
        seen[name, piece.rows.start].set()
        return result

    for name in ("decode", "write"):
        noted = partial(noting, name, getattr(Stages, name))
        monkeypatch.setattr(Stages, name, lambda *arguments, noted=noted: noted(*arguments))

    def network(piece):
        if piece.rows.start == len(piece.rows):
            assert seen["decode", piece.rows.stop].wait(60) and seen["write", 0].wait(60)
        return pixels_as_features(piece)

    assert extract(lake, network, only=["eye01"]).computed == ["eye01"]


def test_a_stage_keeps_its_order_and_works_only_so_far_ahead():
    taken = []
    doubled = map_ahead(lambda n: 2 * n, (taken.append(n) or n for n in count()), 3)
    assert [next(doubled) for _ in range(10)] == list(range(0, 20, 2))
    doubled.close()
    assert 10 <= len(taken) <= 13
