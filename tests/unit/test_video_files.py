"""Real files from recorders, phones and players' test suites."""

import bisect
import csv
import io
import math
import shutil
import subprocess

import av
import numpy as np
import pytest
from PIL import Image

from surglake.storage import Location
from surglake.video import encode_frame, frame_edges_s, probe, sample_frames
from surglake.video.container import open_video
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.base import Sampling
from tests.numbered_videos import decode_all


def test_clips_equal_a_full_decode(test_data):
    paths = sorted((test_data / "clips").iterdir())
    assert len(paths) == 5
    for path in paths:
        on_the_second = (frame for number, frame in enumerate(decode_all(path)) if number % 25 == 0)
        for sample, frame in zip(sample_frames(Location.of(path), 1), on_the_second, strict=True):
            assert np.array_equal(sample.rgb, frame.to_ndarray(format="rgb24")), (path.name, sample.time_s)


def test_containers_have_the_expected_shape_span_and_pixels(test_data):
    with (test_data / "containers-expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 28
    for row in rows:
        path = test_data / "containers" / row["file"]
        source = Location.of(path)
        info, edges_s = probe(source), frame_edges_s(source)
        one_frame_s = float(np.median(np.diff(edges_s))) + 2e-3
        assert info.width / info.height == pytest.approx(float(row["shown_aspect"]), abs=3e-3), path.name
        assert len(edges_s) - 1 == int(row["frames"]), path.name
        assert edges_s[-2] == pytest.approx(float(row["first_to_last_frame_s"]), abs=one_frame_s), path.name
        frames = list(decode_all(path))
        with open_video(source) as video:
            for fps in (1, 10):
                count = 0
                for sample in sample_frames(source, fps):
                    frame = frames[bisect.bisect(edges_s, sample.time_s + 1e-6) - 1]
                    assert sample.rgb.shape == (info.height, info.width, 3)
                    assert np.array_equal(sample.rgb, video.display.image(frame).convert("RGB")), (
                        path.name,
                        sample.time_s,
                    )
                    count += 1
                assert count == math.ceil(info.duration_s * fps - 1e-6), path.name


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_first_frames_look_as_ffmpeg_shows_them(test_data, monkeypatch):
    """Upright, unmirrored and in the right colours. Scaling and 10-bit rounding differ a little."""
    monkeypatch.setattr("surglake.video.pictures.is_hdr", lambda frame: False)  # ffmpeg does not tone-map.
    for path in sorted((test_data / "containers").iterdir()):
        if path.name != "no-video-stream.mp4":
            command = ["ffmpeg", "-v", "quiet", "-i", path, "-map", "0:v:0", "-frames:v", "1", "-c:v", "bmp"]
            shown = subprocess.run(
                [*command, "-f", "image2pipe", "-"], capture_output=True, check=True
            ).stdout
            ours = Image.fromarray(next(sample_frames(Location.of(path), 1)).rgb)
            one, other = (
                np.asarray(i.convert("RGB").resize((48, 48)), float)
                for i in (ours, Image.open(io.BytesIO(shown)))
            )
            assert np.abs(one - other).mean() < 2.5, path.name


def test_a_file_with_no_video_is_refused_by_name(test_data):
    with pytest.raises(SurglakeError, match=r"no-video-stream\.mp4 has no video stream"):
        probe(Location.of(test_data / "containers" / "no-video-stream.mp4"))


def _write_still_video(path, planes, codec="libx264", options=None, prepare=lambda stream: None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, options={"qp": "0", **(options or {})})
        stream.height, stream.width, stream.pix_fmt = *planes.shape[1:], "yuv444p"
        prepare(stream)
        for _ in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv444p")))
        container.mux(stream.encode())
    return next(sample_frames(Location.of(path), 1)).rgb


@pytest.mark.parametrize(("matrix", "red", "blue"), [("bt709", 0.2126, 0.0722), ("smpte170m", 0.299, 0.114)])
@pytest.mark.parametrize("is_full", [False, True])
def test_colour_matrix_and_range_are_honoured(tmp_path, matrix, red, blue, is_full):
    r, g, b = 200, 60, 40
    luma = red * r + (1 - red - blue) * g + blue * b
    u, v = (b - luma) / (2 - 2 * blue), (r - luma) / (2 - 2 * red)
    yuv = (
        (luma, 128 + u, 128 + v)
        if is_full
        else (16 + luma * 219 / 255, 128 + u * 224 / 255, 128 + v * 224 / 255)
    )
    planes = np.broadcast_to(np.round(yuv).astype(np.uint8)[:, None, None], (3, 32, 32)).copy()
    options = {"x264-params": f"colormatrix={matrix}:fullrange={'on' if is_full else 'off'}"}
    assert _write_still_video(tmp_path / "a.mkv", planes, options=options)[16, 16].tolist() == pytest.approx(
        (r, g, b), abs=2
    )


def test_interlaced_frames_show_no_comb(tmp_path):
    planes = np.full((3, 64, 64), 128, np.uint8)
    planes[0, ::2], planes[0, 1::2] = 200, 40
    rgb = _write_still_video(tmp_path / "a.mkv", planes, options={"qp": "5", "flags": "+ildct"})
    assert rgb.shape == (64, 64, 3)
    assert np.ptp(rgb) < 10


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_every_rotation_and_mirroring(tmp_path, degrees, mirrored):
    planes = np.full((3, 32, 48), 128, np.uint8)
    planes[0] = np.random.default_rng(0).integers(16, 235, (32, 48))
    plain = _write_still_video(tmp_path / "plain.mp4", planes)
    shown = _write_still_video(
        tmp_path / "a.mp4", planes, prepare=lambda s: s.set_display_rotation(degrees, hflip=mirrored)
    )
    turned = np.rot90(plain, degrees // 90)
    assert np.array_equal(shown, turned[:, ::-1] if mirrored else turned)


@pytest.mark.parametrize(
    ("size", "stored"), [((1920, 1080), (960, 540)), ((720, 1280), (540, 960)), ((854, 480),) * 2]
)
def test_frames_keep_their_aspect_and_are_never_enlarged(size, stored):
    jpeg = encode_frame(np.zeros((*size[::-1], 3), np.uint8), Sampling())
    assert Image.open(io.BytesIO(jpeg)).size == stored
