"""Sampling against a full decode, on generated encodings and on damaged files."""

import bisect
import gc
import math
import tempfile
from fractions import Fraction
from itertools import accumulate
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surglake.storage import Location
from surglake.video import encode_frame, frame_edges_s, probe, sample_frames, sample_jpegs, sampling, settle
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.base import Sampling
from tests.numbered_videos import decode_all, number_in, write_video

ENCODINGS = [
    *(("libx264", suffix) for suffix in ("mp4", "mov", "mkv", "ts", "avi", "flv", "h264")),
    *(("libx265", suffix) for suffix in ("mp4", "mkv", "ts")),
    *(("mpeg2video", suffix) for suffix in ("ts", "mpg", "mov")),
    *(("mpeg4", suffix) for suffix in ("avi", "mp4")),
    ("libvpx-vp9", "webm"),
    ("libvpx", "webm"),
    ("wmv2", "wmv"),
    ("mjpeg", "avi"),
]


def encoder_options(codec, gop, b_frames, is_open):
    if codec == "libx264":
        return {
            "x264-params": f"keyint={gop}:bframes={b_frames}:b-adapt=0:scenecut=0:open-gop={int(is_open)}"
        }
    if codec == "libx265":
        tuning = f"keyint={gop}:bframes={b_frames}:open-gop={int(is_open)}:log-level=none:pools=none"
        return {"preset": "ultrafast", "x265-params": tuning}
    if codec.startswith("libvpx"):
        return {"g": str(gop), "deadline": "realtime", "cpu-used": "8"}
    return {"g": str(gop), "qmax": "4", "bf": str(b_frames if codec.startswith("mpeg") else 0)}


@pytest.mark.parametrize(("codec", "suffix"), ENCODINGS)
@settings(max_examples=8)
@given(
    frames=st.integers(20, 110),
    gop=st.sampled_from([7, 1, 12, 30, 250]),
    b_frames=st.sampled_from([3, 0, 1, 2]),
    is_open=st.booleans(),
    rate=st.sampled_from([Fraction(25), Fraction(30000, 1001), Fraction(24), Fraction(50)]),
    start=st.sampled_from([0, 3, 250]),
    is_variable=st.booleans(),
    fps=st.sampled_from([1, 10, 3, 0.4, 60]),
    cut=st.floats(0, 1),
)
def test_each_sample_is_the_frame_on_screen(
    codec, suffix, frames, gop, b_frames, is_open, rate, start, is_variable, fps, cut
):
    keeps_times = suffix in ("mp4", "mov", "mkv", "webm", "ts", "flv") and codec != "mpeg2video"
    steps = np.random.default_rng(frames).choice(
        [1, 1, 1, 2, 5] if is_variable and keeps_times else [1], frames - 1
    )
    ticks = list(accumulate(steps.tolist(), initial=start if keeps_times else 0))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"video.{suffix}")
        write_video(
            path,
            frames,
            rate,
            codec=codec,
            options=encoder_options(codec, gop, b_frames, is_open),
            ticks=ticks,
        )
        source = Location.of(path)
        pixels = [frame.to_ndarray(format="rgb24", threads=1) for frame in decode_all(path)]
        info, edges_s, samples = probe(source), frame_edges_s(source), list(sample_frames(source, fps))
        middle = int(cut * len(samples))
        halves = [
            *sample_frames(source, fps, range(middle)),
            *sample_frames(source, fps, range(middle, 10**6)),
        ]

    times_s = [float((tick - ticks[0]) / rate) for tick in ticks]
    rounding_s = 1.1e-3 if suffix in ("mkv", "webm", "flv", "wmv") else 2e-5
    assert edges_s[:-1] == pytest.approx(times_s, abs=rounding_s)
    assert times_s[-1] < info.duration_s <= times_s[-1] + (5.1 if is_variable else 1.05) / rate
    assert [sample.frame_index for sample in samples] == list(range(math.ceil(info.duration_s * fps - 1e-4)))
    for sample, from_half in zip(samples, halves, strict=True):
        earliest, latest = (
            bisect.bisect(times_s, sample.time_s + slack) - 1 for slack in (-rounding_s, rounding_s)
        )
        number = number_in(sample.rgb)
        assert earliest <= number <= latest if rounding_s > 1e-3 else number == latest
        assert np.array_equal(sample.rgb, pixels[number])
        assert np.array_equal(sample.rgb, from_half.rgb)


@pytest.mark.parametrize("open_gop", [0, 1])
def test_ordinary_files_never_need_the_full_decode(tmp_path, monkeypatch, open_gop):
    monkeypatch.delattr(sampling, "decode_densely")
    path = write_video(tmp_path / "a.mp4", 200, 25, options=encoder_options("libx264", 12, 3, open_gop))
    assert [number_in(sample.rgb) for sample in sample_frames(Location.of(path), 1)] == list(
        range(0, 200, 25)
    )


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libx264", {"x264-params": "intra-refresh=1:keyint=20:bframes=0"}),
        ("libx265", {"x265-params": "temporal-layers=3:bframes=3:keyint=40:log-level=none:pools=none"}),
        ("libvpx", {"auto-alt-ref": "1", "lag-in-frames": "16", "g": "40"}),
    ],
)
def test_streams_whose_frames_depend_on_each_other_in_odd_ways(tmp_path, codec, options):
    path = write_video(tmp_path / "a.mkv", 130, 25, codec=codec, options=options)
    pixels = [frame.to_ndarray(format="rgb24") for frame in decode_all(path)]
    for first in (0, 3):
        samples = list(sample_frames(Location.of(path), 1, range(first, 99)))
        assert len(samples) == 6 - first
        assert all(np.array_equal(sample.rgb, pixels[25 * sample.frame_index]) for sample in samples)


@pytest.mark.parametrize("frames", [57, 58])
def test_a_program_stream_whose_last_timestamps_ffmpeg_guesses_wrongly(tmp_path, frames):
    path = write_video(
        tmp_path / "a.mpg", frames, 25, codec="mpeg2video", options=encoder_options("mpeg2video", 7, 3, False)
    )
    assert [number_in(sample.rgb) for sample in sample_frames(Location.of(path), 25)] == list(range(frames))


def test_reordered_frames_copied_without_their_timestamps(tmp_path):
    original = write_video(tmp_path / "a.mp4", 100, 25, options=encoder_options("libx264", 30, 3, False))
    with av.open(str(original)) as source, av.open(str(tmp_path / "b.mp4"), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for position, packet in enumerate(p for p in source.demux() if p.size):
            packet.pts = packet.dts = position * 512
            packet.stream = stream
            target.mux(packet)
    assert [number_in(s.rgb) for s in sample_frames(Location.of(tmp_path / "b.mp4"), 5)] == list(
        range(0, 100, 5)
    )


@pytest.mark.parametrize("second_start", [0, 90_000])
def test_a_transport_stream_whose_clock_jumps_plays_on(tmp_path, second_start):
    first = write_video(tmp_path / "a.ts", 75, 25)
    second = write_video(tmp_path / "b.ts", 75, 25, first=75, ticks=range(second_start, second_start + 75))
    (tmp_path / "both.ts").write_bytes(first.read_bytes() + second.read_bytes())
    source = Location.of(tmp_path / "both.ts")
    assert probe(source).duration_s == pytest.approx(6)
    assert [number_in(sample.rgb) for sample in sample_frames(source, 1)] == list(range(0, 150, 25))


@pytest.mark.parametrize("suffix", ["ts", "mkv", "avi", "flv"])
@pytest.mark.parametrize("kept", [0.6, 0.83, 0.97])
def test_a_recording_that_was_cut_off_gives_what_it_holds(tmp_path, suffix, kept):
    path = write_video(tmp_path / f"a.{suffix}", 250, 25, options={"bf": "0"})
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    source = Location.of(path)
    numbers = [number_in(sample.rgb) for sample in sample_frames(source, 5)]
    assert len(numbers) == math.ceil(probe(source).duration_s * 5 - 1e-6) > 20
    assert numbers[:-1] == list(range(0, 250, 5))[: len(numbers) - 1]


def _zero_packets(path, positions):
    data = bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        for packet in [p for p in container.demux() if p.size][positions]:
            data[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    path.write_bytes(data)
    return Location.of(path)


def test_brief_damage_is_reported_and_shifts_nothing(tmp_path):
    source = _zero_packets(write_video(tmp_path / "a.mp4", 250, 25), slice(96, 103))
    damaged_s = []
    numbers = [number_in(s.jpeg) for s in sample_jpegs(source, Sampling(), on_damage=damaged_s.append)]
    assert numbers[:4] + numbers[5:] == [0, 25, 50, 75, 125, 150, 175, 200, 225]
    assert 3 < min(damaged_s) <= max(damaged_s) < 5


def test_long_damage_is_refused(tmp_path):
    source = _zero_packets(write_video(tmp_path / "a.mp4", 400, 25), slice(50, 300))
    with pytest.raises(SurglakeError, match=r"a\.mp4 is damaged"):
        list(sample_frames(source, 1))


def test_a_playlist_named_like_a_video_opens_no_other_file(tmp_path):
    write_video(tmp_path / "other.mp4", 10)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(SurglakeError, match=r"list\.mp4 cannot be read"):
        probe(Location.of(tmp_path / "list.mp4"))


def test_a_video_that_claims_to_last_for_days_is_refused(tmp_path):
    path = write_video(tmp_path / "a.mkv", 2, 1, ticks=[0, 400_000])
    with pytest.raises(SurglakeError, match="48 hours"):
        probe(Location.of(path))


def test_a_closed_video_frees_its_decoder_without_the_garbage_collector(tmp_path):
    source = Location.of(write_video(tmp_path / "a.mp4", 100))
    gc.collect()
    gc.disable()
    try:
        before = sum(isinstance(held, av.VideoCodecContext | av.VideoFrame) for held in gc.get_objects())
        probe(source)
        list(sample_jpegs(source, Sampling(), range(3, 9)))
        after = sum(isinstance(held, av.VideoCodecContext | av.VideoFrame) for held in gc.get_objects())
    finally:
        gc.enable()
    assert after == before


def test_stored_jpegs_are_what_a_stream_would_encode(tmp_path):
    source, small = Location.of(write_video(tmp_path / "a.mp4", 20)), Sampling(max_short_side_px=48)
    expected = [encode_frame(sample.rgb, small) for sample in sample_frames(source, small.fps)]
    assert [sample.jpeg for sample in sample_jpegs(source, small)] == expected


@given(st.lists(st.integers(0, 900), min_size=1, max_size=40), st.sampled_from([1, 5, 0.5]))
def test_settling_frame_by_frame_follows_the_rule(gaps_ms, fps):
    times_ms = sorted(set(accumulate(gaps_ms, initial=0)))
    shown, next_index = [], 0
    for position, time_ms in enumerate(times_ms):
        previous, own = settle(next_index, time_ms / 1000, fps)
        shown += [position - 1] * len(previous) + [position] * len(own)
        next_index = own.stop
    grid_ms = range(0, times_ms[-1] + 1, round(1000 / fps))
    assert shown == [bisect.bisect(times_ms, time_ms) - 1 for time_ms in grid_ms]
