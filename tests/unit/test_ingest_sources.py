"""What a folder may hold: parts of one surgery, odd names, frames, masks and features."""

import ast
import shutil
import threading
import time

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from surglake.ingestion import ingest
from surglake.lake.samples import matrix
from surglake.storage import Location
from surglake.timeline import phase_ids
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FEATURES, GROUND_TRUTH, IMPORTED, MASKS
from tests import case_folder
from tests.case_folder import HEADER, edit, shown, splits
from tests.numbered_videos import draw, write_video

source, run = case_folder.source, case_folder.run


def lake_bytes(lake):
    """All text that any version of any table holds."""
    files = [file.location for file in lake.root.walk()]
    tables = (str(pq.read_table(f.path).to_pylist()).encode() for f in files if f.suffix == ".parquet")
    return b"".join([*tables, *(f.uri.removeprefix(lake.root.uri).encode() + f.read_bytes() for f in files)])


@pytest.mark.parametrize(
    ("names", "sheet"),
    [
        (["s_part1.mp4", "s_part2.mp4", "s_part3.mp4"], None),
        (["s/clip9.mp4", "s/clip10.mp4", "s/clip11.mp4"], None),
        (["z.mp4", "y.mp4", "x.mp4"], "file,id,part\nx.mp4,s,3\nz.mp4,s,1\ny.mp4,s,2\n"),
    ],
)
def test_one_surgery_in_several_files(lake, run, tmp_path, names, sheet):
    for name, first, frames in zip(names, (0, 13, 15), (13, 2, 15), strict=True):
        write_video(tmp_path / "d" / name, frames, first=first)
    (tmp_path / "d/labels.csv").write_text("video,start_frame,phase\ns,0,Open\ns,20,Close\n")
    if sheet:
        (tmp_path / "d/videos.csv").write_text(sheet)
    assert run().added == ["s"]
    assert shown(lake, "s") == list(range(0, 30, 5))
    assert [interval[:2] for interval in lake.labels.read("d")["s"].phases] == [(0, 4), (4, 6)]
    if names[1] != "s/clip10.mp4":
        (tmp_path / "d" / names[1]).unlink()
        assert "missing" in run().failed["s"]


def test_frame_numbers_follow_a_variable_rate(lake, run, tmp_path):
    ticks = [*range(10), *range(10, 60, 5)]
    write_video(tmp_path / "d/a.mp4", 20, ticks=ticks)
    (tmp_path / "d/a.csv").write_text("frame,phase\n" + "".join(f"{n},P{n % 3}\n" for n in range(20)))
    run()
    found = phase_ids(lake.labels.read("d")["a"], np.arange(11.0), ["P0", "P1", "P2"])
    assert found.tolist() == [number % 3 for number in shown(lake, "a")[:11]]


def test_neutral_ids_patients_and_metadata(lake, run, tmp_path):
    names = ["Müller, Eva (left)", "Müller, Eva (right)", "O'Brien 50%", "Smithers"]
    for seed, name in enumerate(names):
        write_video(tmp_path / f"d/{name}.mp4", 10, seed=seed, tags={"title": "Patient Tagged"})
    (tmp_path / "d/Smithers.mp4").write_text("broken")
    rows = "".join(f'"{name}.mp4",S{n},P{max(n, 1)},Dr {n}\n' for n, name in enumerate(names))
    (tmp_path / "d/videos.csv").write_text("File,ID,Patient,Lead surgeon\n" + rows)
    (tmp_path / "d/labels.csv").write_text(HEADER + "".join(f'"{name}",0,2,"I/A ""é"""\n' for name in names))
    write_video(tmp_path / "d/Newcomer.mp4", 10, seed=9)
    report = run()
    assert report.problems == ["Newcomer was left out: videos.csv gives it no id"]
    assert (report.added, list(report.failed)) == (["S0", "S1", "S2"], ["S3"])
    assert splits(lake)["S0"] == splits(lake)["S1"] != splits(lake)["S2"]
    query = "SELECT patient, phase FROM videos JOIN phase_labels USING (video_id) WHERE metadata[?] = ?"
    assert lake.sql(query, ["lead_surgeon", "Dr 2"]).to_pylist() == [{"patient": "P2", "phase": 'I/A "é"'}]
    assert run().unchanged == ["S0", "S1", "S2"]
    # Whichever way the files come without their sheet, their names stay out.
    (tmp_path / "d/videos.csv").unlink()
    for path in ("d/labels.csv", "d/Newcomer.mp4", "d"):
        report = run(tmp_path / path)
        assert report.problems and not report.added
    everything = lake_bytes(lake)
    assert not [
        word for word in (b"ller", b"Brien", b"Smithers", b"Newcomer", b"Tagged") if word in everything
    ]


def test_odd_file_names_are_safe_as_ids(lake, run, tmp_path):
    name = "e\u0301 'a\" %2F=b #1?"
    write_video(tmp_path / "d" / "x.mp4", 10).rename(tmp_path / "d" / f"{name}.MP4")
    (tmp_path / "d/labels.tsv").write_text("video\tstart\tphase\né 'a\" %2F=b #1?\t0\tOpen\n")
    (video_id,) = run().added
    assert shown(lake, video_id) == [0, 5]
    assert lake.sql("SELECT DISTINCT video_id FROM frames JOIN phase_labels USING (video_id)")[
        0
    ].to_pylist() == [video_id]


def test_files_that_differ_only_in_their_extension_both_load(lake, source, run):
    write_video(source / "a.mkv", 30, seed=9)
    assert run().problems == ["labels.csv line 2: 'a' could be a_mkv or a_mp4"]
    edit(source / "labels.csv", "a,", "a.mp4,")
    assert run().ok
    assert (list(lake.frames("d")), sorted(lake.labels.read("d"))) == (
        ["a_mkv", "a_mp4", "b", "c"],
        ["a_mp4", "b", "c"],
    )


@pytest.mark.parametrize(
    ("numbers", "source_fps", "fps", "expected"),
    [
        (range(1, 13), 1, 1, list(range(1, 13))),
        ([round(29.97 * n) for n in range(40)], 29.97, 1, [round(29.97 * n) for n in range(40)]),
        ([0, 5, 10, *range(20, 60, 5)], 25, 5, [0, 5, 10, 10, *range(20, 60, 5)]),
        ([0, 7, 100], 25, None, [0, 7, 100]),
    ],
)
def test_frame_folders_bring_their_own_rate(lake, run, tmp_path, numbers, source_fps, fps, expected):
    (tmp_path / "d/frames/a").mkdir(parents=True)
    for number in numbers:
        Image.fromarray(draw(number)).save(tmp_path / f"d/frames/a/img{number}.png")
    run(source_fps=source_fps)
    assert (lake.videos("d")[0].fps, shown(lake, "a")) == (fps, expected)


@pytest.mark.parametrize(("first_image", "first_label"), [(1, 0), (1, 1), (0, 1), (0, 0)])
def test_images_and_labels_may_count_from_different_starts(lake, run, tmp_path, first_image, first_label):
    (tmp_path / "d/a").mkdir(parents=True)
    for position in range(4):
        Image.fromarray(draw(position)).save(tmp_path / f"d/a/{first_image + position}.jpg")
    (tmp_path / "d/a.csv").write_text(
        "frame,phase\n" + "".join(f"{first_label + n},{'XXYY'[n]}\n" for n in range(4))
    )
    run(source_fps=1)
    assert [interval[:3] for interval in lake.labels.read("d")["a"].phases] == [(0, 2, "X"), (2, 4, "Y")]


def test_times_for_a_folder_that_starts_late_need_their_origin(lake, run, tmp_path):
    (tmp_path / "d/a").mkdir(parents=True)
    for number in range(250, 500, 25):
        Image.fromarray(draw(number)).save(tmp_path / f"d/a/{number}.jpg")
    (tmp_path / "d/labels.csv").write_text(HEADER + "a,12,15,Open\n")
    assert "set first_frame=0" in run(source_fps=25).failed["a"]
    run(source_fps=25, first_frame=0)
    assert lake.labels.read("d")["a"].phases == (Interval(2, 5, "Open"),)


def test_masks_beside_videos_follow_their_files(lake, source, run):
    (source / "masks/a").mkdir(parents=True)
    (source / "classes.csv").write_text("id,name,kind\n0,Eye,anatomy\n7,Knife,instrument\n")
    for number in (0, 10, 11):
        Image.new("L", (4, 2), 7).save(source / f"masks/a/{number}.png")
    assert run().warnings == ["a: 1 of its 3 masks are of frames that are not sampled"]
    before = lake.current(MASKS, "d", GROUND_TRUTH)["a"]
    assert before.read()["frame_index"].to_pylist() == [0, 2]
    Image.new("L", (4, 2), 0).save(source / "masks/a/0.png")
    assert run().frames_written == 0
    assert lake.current(MASKS, "d", GROUND_TRUTH)["a"].fingerprint != before.fingerprint
    run(source / "a.mp4")
    assert lake.current(MASKS, "d", GROUND_TRUTH)
    shutil.rmtree(source / "masks")
    run()
    assert not lake.current(MASKS, "d", GROUND_TRUTH)


def test_two_threads_never_parse_array_headers_at_once(tmp_path, run, monkeypatch):
    parsing, parse = threading.Lock(), ast.literal_eval

    def alone(text):
        assert parsing.acquire(blocking=False)
        time.sleep(0.01)
        parsing.release()
        return parse(text)

    (tmp_path / "d").mkdir()
    for number in range(4):
        np.save(tmp_path / f"d/{number}.npy", np.full((10 + number, 5), 1.0))
    monkeypatch.setattr(ast, "literal_eval", alone)
    assert run(features_fps=1).ok


def test_features_are_imported_at_their_rate(lake, source, run):
    arrays = {name: np.random.default_rng(seed).random((12, 5)) for seed, name in enumerate("abc")}
    for name, array in arrays.items():
        np.save(source / f"{name}.npy", array)
    assert "features_fps" in run().failed["a"]
    run(features_fps=2)
    assert np.allclose(matrix(lake.current(FEATURES, "d", IMPORTED)["a"].read()["vector"]), arrays["a"][::2])

    for video in source.glob("*.mp4"):
        video.unlink()
    np.save(source / "b.npy", np.full((12, 5), np.nan))
    np.save(source / "c.npy", np.ones((12, 6)))
    np.save(source / "e.npy", np.array([{}]), allow_pickle=True)
    report = ingest(lake, Location.of(source), "alone", IngestSettings(features_fps=2))
    assert (report.added, sorted(report.failed)) == (["a"], ["b", "c", "e"])
    (video,), stored = lake.videos("alone"), lake.current(FEATURES, "alone", IMPORTED)["a"]
    assert (video.fps, video.frame_count, video.fingerprint) == (2, 12, stored.fingerprint)
