"""Clips are checked on videos whose frames show their own numbers."""

import os
import subprocess

import av
import numpy as np
import pytest

from surglake.ingestion import ingest
from surglake.ingestion.sources import SourceNotFound, find_source
from surglake.storage import Location
from surglake.video.cutting import cut_clip
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings
from tests.numbered_videos import decode_all, number_in, write_video


def cut(tmp_path, files, start_s, end_s, **options):
    """The numbers that the clip shows, and when."""
    target = tmp_path / "clip.mp4"
    result = cut_clip([Location.of(file) for file in files], start_s, end_s, Location.of(target), **options)
    frames = list(decode_all(target))
    assert result.frames == len(frames)
    with av.open(str(target)) as container:
        assert container.duration / av.time_base == pytest.approx(result.duration_s, abs=1e-3)
    return [number_in(frame.to_ndarray(format="rgb24")) for frame in frames], [f.time for f in frames]


@pytest.mark.parametrize(
    ("name", "codec", "fps"),
    [
        ("a.mp4", "libx264", 25),
        ("a.mp4", "libx264", 30000 / 1001),
        ("a.mkv", "libx264", 25),
        ("a.ts", "libx264", 25),
        ("a.avi", "mpeg4", 25),
    ],
)
def test_a_clip_has_exactly_the_frames_of_its_stretch(tmp_path, name, codec, fps):
    video = write_video(tmp_path / name, 400, fps, codec=codec)
    for first, stop in ((0, 7), (337, 351), (349, 350), (383, 400)):
        numbers, times_s = cut(tmp_path, [video], first / fps, stop / fps)
        assert numbers == list(range(first, stop))
        assert times_s == pytest.approx(np.arange(stop - first) / fps, abs=1e-5)


def test_a_clip_starts_with_the_frame_on_screen_and_keeps_an_uneven_rate(tmp_path):
    video = write_video(tmp_path / "a.mp4", 6, 10, ticks=[20, 21, 25, 26, 40, 41])
    numbers, times_s = cut(tmp_path, [video], 0.3, 2.05)
    assert numbers == [1, 2, 3, 4]
    assert times_s == pytest.approx([0, 0.2, 0.3, 1.7])
    assert cut(tmp_path, [video], 2.05, 99)[0] == [4, 5]
    with pytest.raises(SurglakeError, match="no frame from 50 s"):
        cut(tmp_path, [video], 50, 60)


def test_a_clip_runs_across_parts_and_shows_only_what_it_may(tmp_path):
    parts = [write_video(tmp_path / f"{n}.mp4", 10, 5, first=10 * n + 1) for n in range(3)]
    assert cut(tmp_path, parts, 2, 4)[0] == list(range(11, 21))
    numbers, _ = cut(tmp_path, parts, 1.6, 4.4, shown=lambda rgb, time_s: rgb * np.uint8(time_s < 3.9))
    assert numbers == [*range(9, 21), 0, 0]


def test_a_clip_has_no_sound_and_no_tags(tmp_path):
    silent = write_video(tmp_path / "silent.mp4", 10)
    tags = ["-metadata", "title=PATIENT-1", "-metadata:s:v", "handler_name=PATIENT-1"]
    inputs = ["-i", silent, "-f", "lavfi", "-i", "sine=d=2", "-c:v", "copy"]
    subprocess.run(["ffmpeg", "-v", "error", *inputs, *tags, tmp_path / "a.mp4"], check=True)
    assert b"PATIENT-1" in (tmp_path / "a.mp4").read_bytes()
    cut(tmp_path, [tmp_path / "a.mp4"], 0, 1)
    assert b"PATIENT-1" not in (tmp_path / "clip.mp4").read_bytes()
    with av.open(str(tmp_path / "clip.mp4")) as container:
        assert [stream.type for stream in container.streams] == ["video"]


def test_a_source_is_known_by_its_bytes(tmp_path, lake):
    folder = tmp_path / "videos"
    for number, name in enumerate(("a", "b_part1", "b_part2")):
        write_video(folder / f"{name}.mp4", 10, first=100 * number)
    ingest(lake, Location.of(folder), "d", IngestSettings())
    a, b = lake.videos()
    assert [file.name for file in find_source(b)] == ["b_part1.mp4", "b_part2.mp4"]

    content = (folder / "a.mp4").read_bytes()
    moved = tmp_path / "archive"
    os.renames(folder / "a.mp4", moved / "2024" / "z.mp4")
    for impostor in (folder / "a.mp4", moved / "a.mp4"):
        impostor.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(SourceNotFound, match="moved or changed"):
        find_source(a)
    assert find_source(a, Location.of(moved)) == [Location.of(moved / "2024" / "z.mp4")]


def test_a_neutral_id_needs_the_folder(tmp_path, lake):
    video = write_video(tmp_path / "videos" / "name.mp4", 10)
    (video.parent / "videos.csv").write_text("video,id\nname.mp4,case1\n")
    ingest(lake, Location.of(video.parent), "d", IngestSettings())
    [stored] = lake.videos()
    with pytest.raises(SourceNotFound, match="the option `source`"):
        find_source(stored)
    assert find_source(stored, Location.of(tmp_path)) == [Location.of(video)]
