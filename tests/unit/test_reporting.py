"""Timelines and scores as files, read back by other programs."""

import csv
import json
import re

import av
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image, ImageColor

from surglake.reporting.palette import COLOURS
from surglake.reporting.report import read_stills, write_result
from surglake.reporting.spreadsheet import csv_text
from surglake.reporting.stills import anchors
from surglake.reporting.timelines import write_timeline
from surglake.scoring import score_model
from surglake.storage import Location
from surglake.timeline import Timeline
from surglake_schemas.errors import UsageError
from tests.scored_lake import HOSTILE, PHASES, add_model, add_videos, encoded, switching_at

IDS = switching_at(2, 3, length=4)
TIMELINE = Timeline(
    "m@1", PHASES, 1.0, np.arange(4.0), (0.1 + 0.7 * np.eye(3)[IDS]).astype(np.float32), IDS, True
)


@given(st.text("=+-@ \t\r\n,\"'a1"), st.floats(allow_nan=False))
@example("a\r=1+1", -1.0)
def test_no_cell_of_text_reads_as_a_formula(text, number):
    [[cell, figure]] = csv.reader(csv_text([[text, number]]).splitlines(keepends=True))
    assert cell in (text, f"'{text}")
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert float(figure) == number


def test_csv_and_json_hold_every_sample(tmp_path):
    for name in ("t.csv", "t.JSON"):
        write_timeline(TIMELINE, tmp_path / name)
    header, *rows = csv.reader((tmp_path / "t.csv").read_text().splitlines())
    assert header[:3] == ["time_s", "phase", "confidence"]
    assert rows[3] == ["3.0", "'=1+1", "0.8", "offline", "0.1", "0.1", "0.8"]
    written = json.loads((tmp_path / "t.JSON").read_text())
    assert written["offline"] and [sample["phase"] for sample in written["samples"]] == TIMELINE.names


def test_ffmpeg_reads_the_chapters(tmp_path):
    write_timeline(TIMELINE, tmp_path / "t.vtt")
    with av.open(tmp_path / "t.vtt") as container:
        cues = [(p.pts, p.duration, bytes(p).decode()) for p in container.demux() if p.size]
    assert cues == [
        (0, 2000, "Open"),
        (2000, 1000, "&lt;img src=x onerror=alert(1)&gt;"),
        (3000, 1000, "=1+1"),
    ]


def test_the_ribbon_uses_the_palette_and_takes_no_name_for_maths(tmp_path):
    timeline = Timeline("m@1", [r"$\bad{$", "b", "c"], 1.0, TIMELINE.times_s, TIMELINE.probabilities, IDS)
    write_timeline(timeline, tmp_path / "t.png")
    found = {colour for _, colour in Image.open(tmp_path / "t.png").convert("RGB").getcolors(1 << 20)}
    assert set(map(ImageColor.getrgb, COLOURS[:3])) <= found


def test_the_overlay_keeps_time_and_never_replaces_a_recording(tmp_path):
    source = tmp_path / "in.mp4"
    with av.open(source, "w") as container:
        container.metadata["title"] = "A patient's name"
        stream = container.add_stream("libx264", 5, width=64, height=48)
        for index in range(20):
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), 10 * index, np.uint8)))
            )
        container.mux(stream.encode())
    for _ in range(2):
        write_timeline(TIMELINE, tmp_path / "out.mp4", Location.of(source))
    with av.open(tmp_path / "out.mp4") as container:
        frames = np.array([frame.to_ndarray(format="rgb24") for frame in container.decode()])
        assert "title" not in container.metadata
    assert frames[:, 24, 240, 0] == pytest.approx(10 * np.arange(20), abs=5)
    chips = np.array([ImageColor.getrgb(COLOURS[index]) for index in np.repeat(IDS, 5)])
    assert np.abs(frames[:, 58, 8] - chips).max() < 40
    with pytest.raises(UsageError, match="did not write"):
        write_timeline(TIMELINE, source, Location.of(source))


@pytest.mark.parametrize("name", ["t.xlsx", "t", "t.mp4"])
def test_a_file_that_cannot_be_written_is_refused(tmp_path, name):
    with pytest.raises(UsageError, match="Cannot write"):
        write_timeline(TIMELINE, tmp_path / name)


@pytest.mark.parametrize(
    "sight",
    [  # Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
        np.eye(3),
        [[0.1523, 1.0526, -0.2049], [0.1145, 0.7863, 0.0992], [-0.0039, -0.0481, 1.0520]],
        [[0.3673, 0.8606, -0.2280], [0.2801, 0.6725, 0.0474], [-0.0118, 0.0429, 0.9689]],
        [[1.2555, -0.0767, -0.1788], [-0.0784, 0.9308, 0.1476], [0.0047, 0.6914, 0.3039]],
    ],
    ids=["normal", "protanopia", "deuteranopia", "tritanopia"],
)
def test_any_two_phase_colours_differ_clearly(sight):
    linear = ((np.array([ImageColor.getrgb(colour) for colour in COLOURS]) / 255 + 0.055) / 1.055) ** 2.4
    to_xyz = np.array([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]])
    x, y, z = np.cbrt(to_xyz @ np.clip(sight @ linear.T, 0, 1))
    lab = np.stack([116 * y, 500 * (x - y), 200 * (y - z)], 1)
    assert np.linalg.norm(lab[:, None] - lab, axis=-1)[np.triu_indices(len(lab), 1)].min() > 12


def test_a_node_is_drawn_on_its_own_class_even_if_that_is_a_ring():
    rings = np.digitize(np.hypot(*(np.indices((300, 400)) - [[[150]], [[200]]])), [40, 80, 140])
    places = anchors(encoded(rings, "PNG"), dict.fromkeys(range(4), (0.5, 0.5)))
    assert [rings[int(300 * y), int(400 * x)] for x, y in places] == [0, 1, 2, 3]


def test_every_export_keeps_names_as_text_and_marks_an_offline_model(lake, tmp_path):
    names = ["=1+1", HOSTILE, "</script>|a_b&c"]
    add_videos(lake, dict.fromkeys(names, "test"))
    add_model(lake, "m", dict.fromkeys(names, switching_at(26, 40)), offline=True)
    result, texts = score_model(lake, "m"), {}
    for suffix in ("csv", "md", "tex", "html", "json"):
        write_result(result, tmp_path / f"s.{suffix}")
        texts[suffix] = (tmp_path / f"s.{suffix}").read_text()
        assert "m@1 (offline)" in texts[suffix] or json.loads(texts[suffix])["offline"]
    assert "'=1+1" in [row["video"] for row in csv.DictReader(texts["csv"].splitlines())]
    assert r"| \</script\>\|a\_b\&c | 90.0 |" in texts["md"]
    assert r"\textless{}/script\textgreater{}\textbar{}a\_b\&c & 90.0 &" in texts["tex"]
    assert "<img" not in texts["html"] and texts["html"].count("</script>") == 3
    assert not re.search("data:image/jpeg|https?://", texts["html"])
    write_result(result, tmp_path / "s.html", read_stills(lake, result))
    assert (tmp_path / "s.html").read_text().count("data:image/jpeg") == 3 * 8
