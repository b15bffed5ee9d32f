"""Layouts whose rates and axes must be worked out, and verdicts that hold from one run to the next."""

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from surglake.ingestion import ingest
from surglake.ingestion.examination import Examination
from surglake.lake import Lake
from surglake.readers import read_collection
from surglake.readers.collection import Collection
from surglake.readers.folder import Folder
from surglake.readers.sheets.sheet import Sheet
from surglake.storage import Location
from surglake_cli.app import app
from surglake_schemas.errors import SurglakeError
from surglake_schemas.procedures import AUTOLAPARO_PHASES
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FEATURES, IMPORTED
from tests import case_folder
from tests.case_folder import HEADER, edit, splits
from tests.numbered_videos import write_video

source, run = case_folder.source, case_folder.run
FRAMES_HEADER = "video,start_frame,end_frame,phase\n"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "d"


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def write_images(folder, names):
    folder.mkdir(parents=True)
    for number, name in enumerate(names):
        Image.new("RGB", (16, 16), (number, len(names), 0)).save(folder / name)


def phases(lake, video_id):
    return [(round(a, 6), round(b, 6), name) for a, b, name, _ in lake.labels.read("d")[video_id].phases]


def features(lake, video_id):
    return np.array(lake.current(FEATURES, "d", IMPORTED)[video_id].read()["vector"].to_pylist(), np.float32)


def save_features(folder, shapes):
    folder.mkdir(parents=True, exist_ok=True)
    arrays = {
        name: np.random.default_rng(ord(name)).random(shape, np.float32) for name, shape in shapes.items()
    }
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return arrays


@pytest.mark.parametrize(
    ("video_fps", "tool_fps", "lengths_s"), [(30, 24, (4, 6, 9)), (25, 24, (18,)), (25, 10, (3, 5))]
)
def test_frame_numbers_at_a_tools_rate_need_that_rate(lake, run, folder, video_fps, tool_fps, lengths_s):
    rows = ""
    for name, length_s in zip("abc", lengths_s, strict=False):
        write_video(folder / f"{name}.mp4", length_s * video_fps, video_fps, seed=length_s)
        rows += f"{name},1,{2 * tool_fps},X\n{name},{2 * tool_fps + 1},{length_s * tool_fps},Y\n"
    (folder / "labels.csv").write_text(FRAMES_HEADER + rows)
    failed = run().failed
    assert len(failed) == len(lengths_s) and f"option `source_fps={tool_fps}`," in failed["a"]
    assert run().failed == failed
    assert run(source_fps=tool_fps).ok
    assert phases(lake, "a") == [(0, 2, "X"), (2, lengths_s[0], "Y")]
    assert run(partial_labels=True).ok
    assert phases(lake, "a")[0][1] == pytest.approx(2 * tool_fps / video_fps)


def test_unchanged_videos_count_in_the_verdict_on_a_rate(lake, run, folder):
    write_video(folder / "a.mp4", 75, 25)
    (folder / "a.csv").write_text(FRAMES_HEADER + "a,0,29,X\n")
    assert run().added == ["a"]
    write_video(folder / "b.mp4", 125, 25, seed=1)
    (folder / "b.csv").write_text(FRAMES_HEADER + "b,0,49,X\n")
    assert [sorted(run().failed) for _ in range(2)] == [["a", "b"]] * 2
    edit(folder / "b.csv", "49", "100")
    assert run().added == ["a", "b"]


def test_doubtful_labels_that_come_alone_leave_their_video_alone(lake, run, folder, tmp_path):
    write_video(folder / "a.mp4", 40, 0.2)
    run(fps=0.2)
    (later := tmp_path / "later.csv").write_text("video,start,phase\na,0,X\na,2,Y\n")
    assert "start_min" in run(later).failed["a"]
    assert (len(lake.videos("d")), lake.labels.read("d")) == (1, {})


def test_the_hash_of_labels_is_the_one_that_lakes_hold(tmp_path):
    (tmp_path / "labels.csv").write_text(HEADER + "a,0,2,Open\na,2,6,Close\n")
    settings = IngestSettings()
    recording = read_collection(Folder.of(Location.of(tmp_path)), settings).recordings["a"]
    assert (
        Examination(Location.of(tmp_path), "d", recording, settings, None, None).label_hash
        == "3670a828a38dda07b02d"
    )


@pytest.mark.parametrize(("images_fps", "first", "count"), [(1, 1, 12), (1, 0, 13), (5, 1, 60)])
def test_cholec80_as_sampled_frames_beside_its_labels_for_every_frame(
    lake, run, folder, images_fps, first, count
):
    for video in ("video01", "video02"):
        write_images(folder / "frames" / video, [f"{video}_{first + n:06d}.png" for n in range(count)])
        count += 1
    names = ["Preparation"] * 100 + ["ClippingCutting"] * 201
    write(folder / "video01-phase.txt", ["Frame\tPhase", *(f"{n}\t{name}" for n, name in enumerate(names))])
    write(folder / "video01-tool.txt", ["Frame\tHook", *(f"{25 * n}\t{int(n > 2)}" for n in range(12))])
    report = run()
    assert (report.ok, report.warnings) == (True, [])
    assert [video.fps for video in lake.videos("d")] == [images_fps] * 2
    assert phases(lake, "video01") == [
        (0, 4, "Preparation"),
        (4, pytest.approx(12, abs=0.05), "ClippingCutting"),
    ]
    assert lake.labels.read("d")["video01"].tools == (Interval(3, 12, "Hook"),)
    assert run().unchanged == ["video01", "video02"]


def test_the_images_rate_can_be_given(lake, run, folder):
    write_images(folder / "a", [f"{n}.jpg" for n in range(1, 11)])
    (folder / "labels.csv").write_text(FRAMES_HEADER + "a,0,59,X\na,60,119,Y\n")
    assert "images_fps" in run(source_fps=30).failed["a"]
    assert run(source_fps=30, images_fps=2).ok
    assert (lake.videos("d")[0].duration_s, phases(lake, "a")) == (5, [(0, 2, "X"), (2, 4, "Y")])


def test_autolaparo_beside_its_videos(lake, run, folder):
    for number in (3, 12, 15):
        write_video(folder / f"videos/{number:02d}.mp4", 25, seed=number)
        rows = (f"{n:04d}\t{phase}" for n, phase in enumerate("22777", 1))
        write(folder / f"labels/label_{number:02d}.txt", ["Frame\tPhase", *rows])
    write(folder / "mine.csv", ["video,start,phase", "03,0,Other"])
    (warning,) = run().warnings
    assert "mine.csv" in warning
    assert splits(lake) == {"03": "train", "12": "val", "15": "test"}
    assert phases(lake, "12") == [(0, 2, AUTOLAPARO_PHASES[1]), (2, 5, "Washing")]


def test_autolaparo(lake, run, test_data):
    report = run(test_data / "autolaparo")
    assert (report.layout, report.ok, report.warnings) == ("autolaparo", True, [])
    assert list(splits(lake).values()) == ["train"] * 10 + ["val"] * 4 + ["test"] * 7
    labels = lake.labels.read("d").values()
    assert sum(i.end_s - i.start_s for video in labels for i in video.phases) == 83_201
    assert lake.dataset("d").phases == list(AUTOLAPARO_PHASES)


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("Op-1_Annotation_Phase.csv", "{n},{phase}"),
        ("phases/labels_op1.txt", "{m}\t{phase}"),
        ("Op-1.txt", "{n} {phase}"),
        ("Op-1_gt.txt", "{phase}"),
    ],
)
def test_a_list_of_frames_needs_no_header(lake, run, folder, name, row):
    write_video(folder / "Op-1.mp4", 30)
    write(folder / name, (row.format(n=n, m=n + 1, phase="Wash out" if n < 10 else 4) for n in range(30)))
    report = run()
    assert (report.ok, report.warnings) == (True, [])
    assert phases(lake, "Op-1") == [(0, 2, "Wash out"), (2, 6, "4")]


def test_a_list_of_images_needs_no_header_and_gives_its_split(lake, run, folder):
    for video, name, gap, count in (("op 1", "train.txt", " ", 11), ("op 2", "test_list.csv", ",", 12)):
        write_images(folder / video, [f"f-{n}.jpg" for n in range(1, count + 1)])
        write(folder / name, sorted(f"/data/{video}/f-{n}.jpg{gap}{int(n > 4)}" for n in range(1, count + 1)))
    assert run(source_fps=2).ok
    assert (phases(lake, "op 2"), splits(lake)) == (
        [(0, 2, "0"), (2, 6, "1")],
        {"op 1": "train", "op 2": "test"},
    )


def test_the_layout_of_ms_tcn(lake, run, folder):
    arrays = save_features(folder / "set/features", {"a": (16, 12), "b": (16, 16)})
    for name, array in arrays.items():
        write(folder / f"set/groundTruth/{name}.txt", ["cut"] * 4 + ["sew"] * (array.shape[1] - 4))
    write(folder / "set/mapping.txt", ["1 cut", "0 sew"])
    for name, video in (
        ("train.split1", "a"),
        ("test.split1", "b"),
        ("train.split2", "b"),
        ("test.split2", "a"),
    ):
        write(folder / f"set/splits/{name}.bundle", [f"{video}.txt"])
    with pytest.raises(SurglakeError, match="option `source_fps"):
        run(folder / "set")
    report = run(folder / "set", source_fps=2)
    assert (report.layout, report.ok, report.warnings) == ("ms-tcn", True, [])
    assert all(np.array_equal(features(lake, name), array.T) for name, array in arrays.items())
    assert (phases(lake, "a"), lake.dataset("d").phases) == ([(0, 2, "cut"), (2, 6, "sew")], ["sew", "cut"])
    assert splits(lake) == {"a": "train", "b": "test"}
    run(folder / "set", source_fps=2, split_number=2)
    assert splits(lake) == {"a": "test", "b": "train"}


@pytest.mark.parametrize(
    ("shapes", "labelled_s", "is_width_first"),
    [
        ({"a": (32, 20), "b": (32, 50), "c": (32, 32)}, 0, True),
        ({"a": (20, 32), "b": (50, 32), "c": (32, 32)}, 0, False),
        ({"a": (64, 20)}, 20, True),
        ({"a": (64, 20), "b": (64, 20)}, 20, True),
        ({"a": (64, 20)}, 10, False),
        ({"a": (512, 20)}, 100, False),
        ({"a": (64, 20), "b": (70, 20)}, 20, False),
    ],
)
def test_the_axis_of_time_is_found(lake, run, folder, shapes, labelled_s, is_width_first):
    arrays = save_features(folder, shapes)
    if labelled_s:
        (folder / "labels.csv").write_text(HEADER + "".join(f"{name},0,{labelled_s},X\n" for name in shapes))
    assert run(features_fps=1).ok
    for name, array in arrays.items():
        assert np.array_equal(features(lake, name), array.T if is_width_first else array)
    assert run(features_fps=1).unchanged == list(shapes)


def test_an_array_that_could_lie_either_way_is_refused(lake, run, folder, tmp_path):
    array = save_features(folder, {"a": (768, 30)})["a"]
    assert "`features_axes=width,time`" in run(features_fps=1).failed["a"]
    for axes, expected in (("time,width", array), ("width,time", array.T)):
        assert run(features_fps=1, features_axes=axes).ok
        assert np.array_equal(features(lake, "a"), expected)
    later = save_features(tmp_path / "later", {"b": (768, 40)})["b"]
    assert run(tmp_path / "later").added == ["b"]
    assert np.array_equal(features(lake, "b"), later.T)


def test_a_video_shows_which_axis_of_its_features_is_time(lake, run, folder):
    write_video(folder / "a.mp4", 30)
    array = save_features(folder, {"a": (512, 6)})["a"]
    assert run().ok
    assert np.array_equal(features(lake, "a"), array.T)


@pytest.mark.parametrize("table", ["phase_labels", "phase_segments"])
def test_an_export_of_the_lake_does_not_turn_a_models_labels_into_truth(lake, source, run, tmp_path, table):
    run()
    edited = [
        Interval(0, 1, "-Wash"),
        Interval(2, 3, "Open"),
        Interval(4, 5, "Close"),
        Interval(5, 6, "Open", "model"),
    ]
    lake.labels.correct("d", "a", edited, "someone", base_version=1)
    out = tmp_path / "export.csv"
    assert (
        not CliRunner().invoke(app, ["sql", f"FROM {table}", f"--out={out}", f"--lake={lake.root}"]).exit_code
    )
    other = Lake(tmp_path / "other")
    report = ingest(other, Location.of(out), "d", IngestSettings())
    assert report.ok and "1 of its rows were left out" in report.warnings[0]
    assert (phases(other, "a"), phases(other, "b")) == ([i[:3] for i in edited[:3]], phases(lake, "b"))


def test_giving_an_id_looks_at_no_other_videos():
    looked_at = set()

    class Id(str):
        def __hash__(self):
            looked_at.add(str(self))
            return super().__hash__()

    collection = Collection()
    for number in range(100):
        looked_at.clear()
        collection.merge([collection.add(f"v{number}")], Id(f"S{number}"))
        assert looked_at == {f"S{number}"}
    collection.merge([collection.find("v7")], "again")
    assert [collection.find(name).video_id for name in ("v7", "S7", "v8")] == ["again", "again", "S8"]

    sheet = Sheet("videos.csv", "", ["file"], {"video": 0}, [["a", "b"]], [2, 3])
    assert sheet["part"] is sheet["part"], "a missing column is read for every row, so it must be made once"
