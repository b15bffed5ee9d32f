"""A framed recording with a dead feed, through every path that shows frames to a network."""

import os
import shutil
import subprocess

import numpy as np
import pytest
import torch

from surglake import load_model
from surglake.extraction.features import extract_features
from surglake.extraction.graphs import extract_graphs
from surglake.extraction.masks import extract_masks
from surglake.inference.encoding import Encoding
from surglake.inference.inputs import video_inputs
from surglake.inference.pictures import Pictures
from surglake.inference.stream_state import Push, Step, StreamState
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.storage import Location
from surglake.training.plan import Request, make_plan
from surglake.video import sample_jpegs
from surglake.video.finder import PictureFinder
from surglake_schemas.settings.base import Sampling
from surglake_schemas.settings.ingest import IngestSettings

BOX = LEFT, TOP, RIGHT, BOTTOM = 176, 32, 432, 224
WIDTH, HEIGHT = 480, 270
BLACK, FROZEN = range(20, 24), range(41, 50)


@pytest.fixture(scope="module")
def plain(phantom_folder):
    return Location.of(phantom_folder / "videos" / "eye05.mp4")


@pytest.fixture(scope="module")
def video(tmp_path_factory, plain):
    path = tmp_path_factory.mktemp("framed") / "theatre.mp4"
    filters = (
        f"fps=1:round=up,scale={RIGHT - LEFT}:{BOTTOM - TOP},pad={WIDTH}:{HEIGHT}:{LEFT}:{TOP},"
        f"drawbox=t=fill:enable='between(n,{BLACK[0]},{BLACK[-1]})',split[a][b];"
        f"[a][b]freezeframes={FROZEN[0]}:{FROZEN[-1]}:{FROZEN[0] - 1}"
    )
    command = ["ffmpeg", "-v", "error", "-i", plain.path, "-filter_complex", filters, "-qp", "0", path]
    subprocess.run(command, check=True)
    return Location.of(path)


@pytest.fixture(scope="module")
def jpegs(video):
    return [sample.jpeg for sample in sample_jpegs(video, Sampling())]


@pytest.fixture(scope="module", params=["phases", "graph"])
def model(request, phantom_lake):
    return load_model(request.param, phantom_lake)


@pytest.fixture(scope="module")
def encoding(model, video):
    return Encoding.join(list(model.encode_video(video)))


def assert_same(found, expected):
    assert found.has_signal.tolist() == expected.has_signal.tolist()
    assert np.linalg.norm(found.vectors - expected.vectors) < 0.03 * np.linalg.norm(expected.vectors)


def test_black_and_frozen_samples_have_no_signal(encoding):
    assert np.flatnonzero(~encoding.has_signal).tolist() == [*BLACK, *FROZEN[2:]]


def test_a_frame_around_the_picture_changes_few_phases(model, encoding, plain):
    framed, unframed = model.recognizer.run([encoding[: BLACK[0]]]), model.predict(plain)[: BLACK[0]]
    assert np.mean(framed.phase_ids == unframed.phase_ids) >= 0.9


def test_stretches_side_by_side_equal_one_after_another(model, video, jpegs, monkeypatch):
    monkeypatch.setattr("surglake.inference.phase_model._SAMPLES_PER_STRETCH", 11)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert_same(Encoding.join(list(model.encode_video(video))), model.encode(jpegs))
    finally:
        torch.set_num_threads(before)


def test_a_stream_sees_what_predict_sees(model, encoding, jpegs):
    stream, seen = model.stream(), []
    for time_s, jpeg in enumerate(jpegs):
        if time_s not in FROZEN[1:]:  # Some senders leave out a frame that has not changed.
            push = Push(StreamState.from_bytes(stream.state.to_bytes()), jpeg, time_s)
            while (request := push.request()) is not None:
                seen += [request.encoding] * len(request.samples) if isinstance(request, Step) else []
                push.take(stream._run(request))
            stream.state = push.state
    assert_same(Encoding.join(seen), encoding)


def test_a_stream_saved_without_its_picture_keeps_the_box_and_no_pixels(model, jpegs):
    stream = model.stream()
    for time_s in range(5):
        stream.push(jpegs[time_s], time_s)
    saved = stream.state.without_picture()
    assert len(saved.finder) < 400
    views = [PictureFinder.from_bytes(state.finder).see(jpegs[5], 5) for state in (saved, stream.state)]
    assert views[0] == views[1]


def test_a_batch_job_in_pieces_sees_what_predict_sees(
    model, encoding, video, phantom_lake, tmp_path, monkeypatch
):
    monkeypatch.setattr("surglake.extraction.frames.FRAMES_PER_PIECE", 11)
    lake = Lake(shutil.copytree(phantom_lake.root.path, tmp_path / "lake"))
    ingest(lake, Location.of(os.path.dirname(video.path)), "theatre", IngestSettings())
    [(role, network)] = model.bundle.parents.items()
    for extract in (extract_features,) if role == "backbone" else (extract_masks, extract_graphs):
        assert extract(lake, "theatre", network).computed == ["theatre"]
    assert_same(
        video_inputs(lake, "theatre", model.manifest.inputs)["theatre"].encoding(model.bundle), encoding
    )
    assert Pictures(lake.frames("theatre")["theatre"], True).located().box(10) == pytest.approx(BOX, abs=5)


def test_masks_and_nodes_lie_on_the_stored_frame(phantom_lake, jpegs, plain):
    segmenter = load_model("graph", phantom_lake).segmenter
    originals = [sample.jpeg for sample in sample_jpegs(plain, Sampling(), range(8))]
    masks = segmenter.masks(jpegs[:8])[0]
    assert np.mean(np.stack(masks)[:, TOP:BOTTOM, LEFT:RIGHT] == segmenter.masks(originals)[0]) > 0.9
    for mask, graph in zip(masks, segmenter.graphs(jpegs[:8]), strict=True):
        assert mask.shape == (graph.height, graph.width) == (HEIGHT, WIDTH)
        left, top, right, bottom = graph.picture
        for class_id, x, y in zip(graph.class_ids, graph.xs, graph.ys, strict=True):
            rows, columns = np.nonzero(mask[top:bottom, left:right] == class_id)
            centre = left + columns.mean() + 0.5, top + rows.mean() + 0.5
            assert (x * WIDTH, y * HEIGHT) == pytest.approx(centre, abs=0.01)


@pytest.mark.parametrize("kind", ["backbone", "segmenter"])
def test_turned_off_it_is_absent_from_the_manifest_as_in_earlier_models(phantom_lake, kind):
    on, off = (
        make_plan(phantom_lake, Request(kind, "phantom", "new", "tiny", overrides)).manifest
        for overrides in ({}, {"find_picture": False})
    )
    assert on.tone_maps and off.tone_maps
    assert on.finds_picture and not off.finds_picture and "find_picture" not in off.settings
