"""The public layouts: known answers on their real files, and small stand-ins where those cannot be had."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from surglake.ingestion import ingest
from surglake.readers import read_collection
from surglake.readers.folder import Folder
from surglake.storage import Location
from surglake.timeline import phase_ids, tool_presence
from surglake_schemas.procedures import CATARACTS_STEPS, CHOLEC80_PHASES, CHOLEC80_TOOLS
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import GROUND_TRUTH, MASKS
from tests.numbered_videos import draw, number_in, write_video


@pytest.fixture
def load(lake):
    def load(folder, layout, **settings):
        report = ingest(lake, Location.of(folder), "d", IngestSettings(**settings))
        assert (report.layout, report.failed, report.problems) == (layout, {}, [])
        return {video.video_id: video for video in lake.videos("d")}

    return load


def labelled_s(lake, video_id=None, phase=None):
    intervals = (i for labels in lake.labels.read("d", video_id).values() for i in labels.phases)
    return sum(i.end_s - i.start_s for i in intervals if phase in (None, i.name))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def masks(lake, video_id):
    rows = lake.current(MASKS, "d", GROUND_TRUTH)[video_id].read().to_pylist()
    return {row["frame_index"]: np.asarray(Image.open(io.BytesIO(row["png"]))) for row in rows}


def test_cholec80_mini(lake, load, test_data):
    videos = load(test_data / "cholec80-mini", "cholec80")
    counts = [434, 710, 1458, 381, 587]
    assert [video.frame_count for video in videos.values()] == counts
    assert [len(lake.frames("d")[video_id]) for video_id in videos] == counts
    assert [video.split for video in videos.values()] == ["train", "train", "train", "val", "test"]
    tools = tool_presence(lake.labels.read("d")["video03"], np.arange(1458.0), CHOLEC80_TOOLS)
    assert (tools[:-1] >= 0).all() and (tools[-1] == -1).all()


def test_cholec80_without_videos_takes_its_grid_from_its_labels(lake, load, test_data):
    source = test_data / "cholec80-signals"
    videos = load(source, "cholec80")
    assert [video.split for video in videos.values()] == ["train"] * 40 + ["val"] * 8 + ["test"] * 16
    for video_id in ("video01", "video50"):
        names = np.loadtxt(source / f"phase_annotations/{video_id}-phase.txt", str, skiprows=1)[:, 1]
        tools = np.loadtxt(source / f"tool_annotations/{video_id}-tool.txt", skiprows=1)[:, 1:]
        labels, times_s = (
            lake.labels.read("d")[video_id],
            np.arange(videos[video_id].frame_count, dtype=float),
        )
        assert [CHOLEC80_PHASES[i] for i in phase_ids(labels, times_s, CHOLEC80_PHASES)] == names.tolist()
        assert np.array_equal(tool_presence(labels, times_s, CHOLEC80_TOOLS)[: len(tools)], tools)


def test_cholec80_reports_a_small_gap_and_fails_a_large_one(lake, tmp_path):
    for number, labelled in ((1, 248), (2, 100), (3, 400)):
        write_video(tmp_path / f"d/videos/video0{number}.mp4", 250, 25, seed=number)
        write(tmp_path / f"d/videos/video0{number}-timestamp.txt", "Frame\tPhase\n00:00:00.00\tPreparation\n")
        rows = "".join(f"{frame}\tPreparation\n" for frame in range(labelled))
        write(tmp_path / f"d/phase_annotations/video0{number}-phase.txt", "Frame\tPhase\n" + rows)
    report = ingest(lake, Location.of(tmp_path / "d"), None, IngestSettings())
    assert report.added == ["video01"]
    assert report.warnings == [
        "video01: the labels in phase_annotations/video01-phase.txt end at 9.92 s and the video at 10.00 s"
    ]
    assert "end at 4.00 s and the video at 10.00 s" in report.failed["video02"]
    assert "end at 16.00 s and the video at 10.00 s" in report.failed["video03"]


def test_cataract_101(lake, load, test_data):
    videos = load(test_data / "cataract-101", "cataract-101")
    assert len(videos) == 101
    assert labelled_s(lake) == pytest.approx(49_355.16)
    assert labelled_s(lake, phase=lake.dataset("d").phases[4]) == pytest.approx(15_168.24)
    query = (
        "SELECT metadata['surgeon'] AS s, metadata['experience'] AS e FROM videos WHERE video_id = 'case_350'"
    )
    assert lake.sql(query).to_pylist() == [{"s": "3", "e": "2"}]


def test_multibypass140(lake, load, test_data):
    videos = load(test_data / "multibypass140", "multibypass140")
    assert (len(videos), len(lake.dataset("d").phases), videos["BBP01"].metadata) == (
        70,
        12,
        {"site": "Bern"},
    )
    assert labelled_s(lake) == pytest.approx(305_917.41)
    [out_of_body] = lake.sql(
        "SELECT count(*) AS stretches, sum(end_s - start_s) AS s FROM out_of_body_labels"
    ).to_pylist()
    # With no video, a recording ends with its last phase, and the marks after that are cut.
    assert out_of_body == {"stretches": 419, "s": pytest.approx(7490.187)}
    load(test_data / "multibypass140", "multibypass140", label_level="steps")
    assert all(name.startswith("s") and name[1].isdigit() for name in lake.dataset("d").phases)


def test_cholect50(lake, load, test_data):
    videos = load(test_data / "cholect50", "cholect50")
    assert [labelled_s(lake, video_id) for video_id in videos] == [243, 164, 160]
    assert lake.dataset("d").phases == list(CHOLEC80_PHASES)


def test_cholect50_frames_meet_their_labels_by_number(lake, load, test_data, tmp_path):
    (tmp_path / "d/videos/VID70").mkdir(parents=True)
    for number in range(1200):
        Image.new("RGB", (16, 16)).save(tmp_path / f"d/videos/VID70/{number:06d}.png")
    shutil.copytree(test_data / "cholect50/labels", tmp_path / "d/labels", copy_function=shutil.copyfile)
    assert [(v.video_id, v.fps, v.frame_count) for v in load(tmp_path / "d", "cholect50").values()] == [
        ("VID70", 1, 1200)
    ]
    assert [i.start_s for i in lake.labels.read("d")["VID70"].phases[:3]] == [8, 16, 23]
    (tmp_path / "d/labels").chmod(0o700)


def test_frame_folder(lake, load, test_data):
    source = test_data / "frame-folder"
    assert "option `source_fps" in ingest(lake, Location.of(source), "d", IngestSettings()).failed["4"]
    assert load(source, "plain", source_fps=25)["4"].fps == 0.25
    times_s = lake.frames("d")["4"].read()["time_s"].to_numpy()
    assert times_s.tolist() == list(range(0, 4 * 381, 4))
    expected = np.loadtxt(source / "video_4.csv", int, delimiter=",", skiprows=1, usecols=1)
    assert (
        phase_ids(lake.labels.read("d")["4"], times_s, lake.dataset("d").phases).tolist() == expected.tolist()
    )
    assert ingest(lake, Location.of(source), "d", IngestSettings()).unchanged == ["4"]


def test_every_container_loads_from_one_folder(lake, test_data):
    report = ingest(lake, Location.of(test_data / "containers"), None, IngestSettings())
    assert (len(report.added), report.warnings) == (28, [])
    assert report.failed == {"no-video-stream": "no-video-stream.mp4 has no video stream"}


def test_cadis_masks(lake, load, test_data):
    videos = load(test_data / "cadis-masks", "cadis")
    assert [videos[f"Video{n}"].split for n in ("07", "08", "12")] == ["val", "train", "test"]
    expected = json.loads((test_data / "cadis-masks-expected.json").read_text())
    found = {f"Video{int(v[5:])}_frame{n:06d}.png": m for v in videos for n, m in masks(lake, v).items()}
    assert found.keys() == expected.keys()
    for name, mask in found.items():
        areas = {str(i): int(n) for i, n in enumerate(np.bincount(mask.ravel())[:255]) if n}
        assert areas == expected[name]["area_px"]
    dataset = lake.dataset("d")
    assert (dataset.anatomy_class_ids, dataset.instrument_class_ids) == ([0, 4, 5, 6], list(range(7, 17)))


@pytest.mark.parametrize(
    ("settings", "ids"),
    [
        ({"cadis_task": 1}, [0, 6, 7, 7, 7]),
        ({}, [0, 6, 7, 13, 255]),
        ({"cadis_task": "III"}, [0, 6, 8, 18, 255]),
        ({"class_map": {"Eye": [0, 6], "Vitrector": [29]}}, [0, 0, 255, 255, 1]),
    ],
)
def test_cadis_class_maps(lake, load, tmp_path, settings, ids):
    for kind, pixels in (("Labels", np.array([[0, 6, 8, 18, 29]], np.uint8)), ("Images", draw(1))):
        (tmp_path / "d/Video01" / kind).mkdir(parents=True)
        Image.fromarray(pixels).convert("RGBA").save(tmp_path / "d/Video01" / kind / "Video1_frame000090.png")
    load(tmp_path / "d", "cadis", cadis_task="I")
    load(tmp_path / "d", "cadis", **settings)
    assert masks(lake, "Video01")[90].tolist() == [ids]
    assert lake.frames("d")["Video01"].read()["frame_index"].to_pylist() == [90]


def test_images_with_binary_masks(lake, load, test_data):
    source = test_data / "cataract-1k-instruments"
    videos = load(source, "images")
    assert [(v.split, v.frame_count) for v in videos.values()] == [
        ("train", 2),
        ("train", 3),
        ("val", 5),
        ("test", 5),
    ]
    expected = np.asarray(Image.open(source / "train/labels/case5013_60.png"))[..., 0]
    assert np.array_equal(masks(lake, "case5013")[60], expected)


def test_images_with_coloured_masks_need_their_classes(lake, load, tmp_path):
    for kind, pixels in (("images", draw(0)), ("labels", np.array([[[0, 0, 0], [0, 255, 0]]], np.uint8))):
        (tmp_path / "d" / kind).mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / "d" / kind / "eye.png")
    assert "classes.csv" in ingest(lake, Location.of(tmp_path / "d"), "d", IngestSettings()).failed["eye"]
    write(tmp_path / "d/classes.csv", "Colour;Name;Kind\n#00FF00;Knife;instrument\n#000000;Eye;anatomy\n")
    load(tmp_path / "d", "images")
    assert masks(lake, "eye")[0].tolist() == [[1, 0]]
    assert (lake.dataset("d").classes, lake.dataset("d").instrument_class_ids) == (["Knife", "Eye"], [0])


def test_cataracts_at_29_18_fps_is_aligned_to_the_frame_in_its_eleventh_minute(lake, load, tmp_path):
    def step_of(frame):
        return frame % 19 if frame > 17_000 else frame // 1000

    frames = round(11 * 60 * 29.18)
    write_video(tmp_path / "d/videos/micro/test07.mp4", frames, 29.18, options={"preset": "ultrafast"})
    write_video(tmp_path / "d/videos/tray/test07.mp4", 5)
    rows = "".join(f"{frame + 1},{step_of(frame)}\n" for frame in range(frames))
    write(tmp_path / "d/ground_truth/CATARACTS_2020/dev_gt/test07.csv", "Frame,Steps\n" + rows)
    video = load(tmp_path / "d", "cataracts", source_fps=30)["test07"]
    assert (video.split, video.native_fps, video.warnings) == ("val", pytest.approx(29.18), [])
    stored = lake.frames("d")["test07"].read()
    shown = [number_in(jpeg) for jpeg in stored["jpeg"].to_pylist()]
    assert shown[659] == int(659 * 29.18)
    found = phase_ids(lake.labels.read("d")["test07"], stored["time_s"].to_numpy(), CATARACTS_STEPS)
    assert found.tolist() == [step_of(frame) for frame in shown]


def test_cataract_1k_trusts_seconds_and_fills_gaps_with_idle(lake, load, tmp_path):
    write_video(tmp_path / "d/videos/case_4687.mp4", 50)
    rows = (
        "caseId,comment,frame,endFrame,sec,endSec\n4687,Incision,60,180,1,3\n4687,Viscoelastic,300,480,5,8\n"
    )
    write(tmp_path / "d/annotations/case_4687/case_4687_annotations_phases.csv", rows)
    load(tmp_path / "d", "cataract-1k")
    assert [interval[:3] for interval in lake.labels.read("d")["case_4687"].phases] == [
        *[(0, 1, "Idle"), (1, 3, "Incision"), (3, 5, "Idle"), (5, 8, "Viscoelastic"), (8, 10, "Idle")]
    ]


def test_m2cai16_keeps_its_test_set(lake, load, tmp_path):
    for name in (
        "train_dataset/workflow_video_01",
        "train_dataset/workflow_video_02",
        "test_dataset/test_workflow_video_01",
    ):
        write(
            tmp_path / f"d/{name}.txt",
            "Frame\tPhase\n" + "".join(f"{n}\tTrocarPlacement\n" for n in range(50)),
        )
    videos = load(tmp_path / "d", "m2cai16")
    assert videos.pop("test_workflow_video_01").split == "test"
    assert sorted(video.split for video in videos.values()) == ["train", "val"]
    assert (len(lake.dataset("d").phases), labelled_s(lake)) == (8, 6)


def test_endoscapes_frame_numbers_count_at_25_fps(test_data):
    collection = read_collection(Folder.of(Location.of(test_data / "endoscapes")), IngestSettings())
    assert {recording.source_fps for recording in collection.recordings.values()} == {25}
