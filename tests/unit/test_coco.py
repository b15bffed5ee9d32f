"""COCO files and Cataract-1K's polygons, against pycocotools and the dataset's own masks and phases."""

import json
from collections import Counter, defaultdict

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

from surglake.ingestion import ingest
from surglake.masks import IGNORE, decode_mask
from surglake.readers import read_collection
from surglake.readers.coco.drawing import Drawing, Shape
from surglake.readers.folder import Folder
from surglake.scoring import score_model
from surglake.storage import File, Location
from surglake_jobs.predict import predict_dataset
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import GROUND_TRUTH, MASKS
from tests.graph_chain import extract, train
from tests.numbered_videos import write_video

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # In pycocotools' decoder.
EYE, KNIFE = {"id": 7, "name": "Eye"}, {"id": 3, "name": "Knife", "supercategory": "instrument"}
PHASES = "caseId,comment,frame,endFrame,sec,endSec\n1,Incision,0,0,0,20\n1,Suturing,0,0,20,{}\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_coco(path, shapes_by_name, categories=(EYE, KNIFE), **more):
    images = [
        {"id": n, "file_name": name, "width": 16, "height": 12} for n, name in enumerate(shapes_by_name)
    ]
    annotations = [{"image_id": n, **s} for n, shapes in enumerate(shapes_by_name.values()) for s in shapes]
    write(path, json.dumps({**more, "images": images, "annotations": annotations, "categories": categories}))


def box(x, width=4, category=3):
    return {"category_id": category, "bbox": [x, 2, width, 4], "segmentation": []}


def write_image(path, shade):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (16, 12), (shade, 90, 90)).save(path)


def run(lake, folder, **settings):
    return ingest(lake, Location.of(folder), "d", IngestSettings(**settings))


def read(folder, **settings):
    return read_collection(Folder.of(Location.of(folder)), IngestSettings(**settings))


def masks(lake, video_id):
    rows = lake.current(MASKS, "d", GROUND_TRUTH)[video_id].read().to_pylist()
    return {row["time_s"]: decode_mask(row["png"]) for row in rows}


def painted(shape, height, width):
    return Drawing.of(File(Location("/a.json"), 0, 0), "a.png", width, height, [shape]).paint(["", "a"])


@pytest.mark.parametrize("seed", range(5))
def test_shapes_are_painted_as_pycocotools_does(seed):
    random = np.random.default_rng(seed)
    for share in (0, 0.001, 0.5, 0.999, 1):
        height, width = random.integers(1, 120, 2).tolist()
        truth = np.asfortranarray(random.random((height, width)) < share, np.uint8)
        text = coco.encode(truth)["counts"].decode()
        plain = np.diff([0, *np.flatnonzero(np.diff(truth.ravel("F"), prepend=0)), truth.size]).tolist()
        assert (
            coco.frPyObjects({"counts": plain, "size": truth.shape}, height, width)["counts"].decode() == text
        )
        for counts in (text, plain):
            assert np.array_equal(painted(Shape(0, "a", counts=counts), height, width), truth)
        polygons = [random.uniform(-10, 130, 2 * corners).tolist() for corners in (3, 9)]
        expected = coco.decode(coco.frPyObjects(polygons, height, width)).any(axis=2)
        assert np.array_equal(painted(Shape(0, "a", polygons), height, width), expected)


@pytest.mark.parametrize(
    "counts", [[5, 5], [5, 500], [20, -8], [], "oooo", "5 7", "", "o" * 9999 + "0"], ids=len
)
def test_run_lengths_must_fill_the_image(counts):
    with pytest.raises(SurglakeError, match="do not fill 4 x 3"):
        painted(Shape(0, "a", counts=counts), 3, 4)


def test_a_huge_polygon_is_refused():
    with pytest.raises(SurglakeError, match="limit"):
        painted(Shape(0, "a", [[0, 0, 1e12, 0, 5, 5]]), 3, 4)


def test_a_set_of_images_with_every_kind_of_shape(lake, tmp_path):
    corner = np.zeros((12, 16), np.uint8, order="F")
    corner[10:, 14:] = 1
    coded = {"size": [12, 16], "counts": coco.encode(corner)["counts"].decode()}
    shapes = [
        box(1.4, 8.3),
        {"category_id": 9, "segmentation": [[0, 0, 3, 0, 3, 3, 0, 3]]},
        {"category_id": 7, "segmentation": [0, 0, 12, 0, 12, 12, 0, 12]},
        {"category_id": 4, "segmentation": coded},
    ]
    categories = [EYE, KNIFE, {"id": 9, "name": "pupil"}, {"id": 4, "name": "Glare"}]
    write_coco(
        tmp_path / "d/annotations/instances_train2017.json", {"C:\\x\\case7_120.png": shapes}, categories
    )
    other_ids = [{"id": 7, "name": "KNIFE"}]
    write_coco(
        tmp_path / "d/annotations/instances_val2017.json", {"b_3.png": [box(0, category=7)]}, other_ids
    )
    write(tmp_path / "d/classes.csv", "name;kind\nEye;anatomy\nPupil;anatomy\nKnife;\nGlare;ignore\n")
    write_image(tmp_path / "d/train2017/case7_120.png", 0)
    write_image(tmp_path / "d/val2017/b_3.png", 200)
    report = run(lake, tmp_path / "d")
    assert (report.layout, report.failures) == ("coco", [])
    assert any("only a box" in warning for warning in report.warnings)
    assert [(v.video_id, v.split, v.fps) for v in lake.videos("d")] == [
        ("b", "val", None),
        ("case7", "train", None),
    ]
    dataset = lake.dataset("d")
    assert dataset.classes == ["Background", "Eye", "Pupil", "Knife"]
    assert (dataset.anatomy_class_ids, dataset.instrument_class_ids) == ([1, 2], [3])
    expected = corner * IGNORE
    expected[:, :12], expected[:3, :3] = 1, 2
    expected[coco.decode(coco.frPyObjects(np.array([shapes[0]["bbox"]]), 12, 16))[..., 0] > 0] = 3
    assert np.array_equal(masks(lake, "case7")[120], expected)
    assert set(masks(lake, "b")[3].flat) == {0, 3} and len(lake.frames("d")) == 2


def test_boxes_alone_are_timed_once_they_have_phases(lake, tmp_path):
    shapes = {f"case{c}_{50 * n}.jpg": [box(n, c)] for c in (1, 2) for n in range(4)}
    write_coco(tmp_path / "d/boxes.json", shapes)
    assert not run(lake, tmp_path / "d").failures and {v.fps for v in lake.videos("d")} == {None}
    write(tmp_path / "d/labels.csv", "video,start,end,phase\ncase1,0,8,A\ncase2,0,8,B\n")
    assert "no rate" in run(lake, tmp_path / "d").failed["case1"]
    assert not run(lake, tmp_path / "d", source_fps=25).failures
    assert {time_s: mask[2].argmax() for time_s, mask in masks(lake, "case2").items()} == {
        0: 0,
        2: 1,
        4: 2,
        6: 3,
    }
    write_coco(tmp_path / "d/boxes.json", shapes | {"case2_50.jpg": [box(9)]})
    report = run(lake, tmp_path / "d", source_fps=25)
    assert not report.failures and masks(lake, "case2")[2][2].argmax() == 9


def test_an_export_for_each_video_gives_masks_of_its_frames(lake, tmp_path):
    write_video(tmp_path / "d/case1.mp4", 15)
    shapes = {"frame_000005.PNG": [box(1)], "frame_000010.PNG": [box(2)]}
    write_coco(tmp_path / "d/case1/annotations/instances_default.json", shapes)
    write_coco(tmp_path / "d/case9/annotations/instances_default.json", shapes)
    write_image(tmp_path / "d/case1/images/default/frame_000005.PNG", 0)
    report = run(lake, tmp_path / "d")
    assert not report.failures and any(w.startswith("case9/") and "no video" in w for w in report.warnings)
    assert {time_s: mask[2].argmax() for time_s, mask in masks(lake, "case1").items()} == {1: 1, 2: 2}


@pytest.mark.parametrize(
    "names, expected",
    [
        (["a/0001.jpg", "b/img_0001.jpg"], {"a": [1], "b": [1]}),
        (["case_7_frame12.png", "case_8_frame_3.png"], {"case_7": [12], "case_8": [3]}),
        (["left.png", "0002.png"], {"left": [0], "0002": [0]}),
    ],
)
@pytest.mark.parametrize("has_images", [True, False])
def test_names_tell_the_surgery_and_the_frame(tmp_path, names, expected, has_images):
    write_coco(tmp_path / "annotations.json", {name: [box(0)] for name in names})
    for name in names * has_images:
        write_image(tmp_path / "images" / name, 0)
    recordings = read(tmp_path).recordings
    assert {video_id: list(r.masks) for video_id, r in recordings.items()} == expected
    assert all(bool(r.stills) == has_images for r in recordings.values())


@pytest.mark.parametrize(
    "shape, message",
    [
        ({"category_id": 1}, "category_id 1"),
        ({"score": 0.8}, "a model made them"),
        ({"bbox": [0.1, 0.1, 0.5, 0.5]}, "fractions"),
        ({"segmentation": {"size": [16, 12], "counts": [192]}}, "another size"),
        ({"segmentation": [[0, 0, 5, 5, 5, 0, 1]]}, "odd count"),
        ({"bbox": "wide"}, "annotations 0 bbox"),
    ],
)
def test_a_doubtful_file_is_refused_by_name(tmp_path, shape, message):
    write_coco(tmp_path / "a.json", {"a_1.png": [box(0) | shape]})
    with pytest.raises(SurglakeError, match=f"a.json.*{message}"):
        read(tmp_path)


def test_mostly_empty_images_have_two_readings(tmp_path):
    write_coco(tmp_path / "a.json", {"a_1.png": [box(0)], "a_2.png": [], "a_3.png": []})
    with pytest.raises(SurglakeError, match="2 of its 3 images have no shape"):
        read(tmp_path)
    assert list(read(tmp_path, empty_images="background").recordings["a"].masks) == [1, 2, 3]
    assert list(read(tmp_path, empty_images="unlabelled").recordings["a"].masks) == [1]


def write_cataract(folder, case, numbers, end_s=50):
    categories = [{"id": 1, "name": "cornea1"}, {"id": 2, "name": "Pupil"}, {"id": 3, "name": "Gauge"}]
    shapes = {f"case{case}_{k:02}.png": [box(k), box(0, 16, 2), box(0, 15, 1)] for k in numbers}
    if shapes:
        write_coco(folder / f"masks/case_{case}/annotations/instances.json", shapes, categories)
    write(folder / f"phases/case_{case}/case_{case}_annotations_phases.csv", PHASES.format(end_s))


def test_cataract_1k_is_trained_on_and_scored_though_some_surgeries_have_no_masks(lake, tmp_path):
    write_cataract(tmp_path / "d", 5001, [k for k in range(1, 13) if k != 5], end_s=70)
    write_cataract(tmp_path / "d", 5002, [k for k in range(1, 13) if k != 2])
    write_cataract(tmp_path / "d", 5003, [])
    write(tmp_path / "d/splits.csv", "video,split\ncase_5001,train\ncase_5002,test\ncase_5003,test\n")
    assert any("last 15 s" in warning for warning in run(lake, tmp_path / "d").warnings)
    extract(lake, None, "d")
    model = train(lake, "gcn", "graph", dataset="d", epochs=1)
    assert not predict_dataset(lake, model, "d").failed
    result = score_model(lake, model.id, "d")
    assert result.videos == ("case_5002",) and any("case_5003" in warning for warning in result.warnings)
    names = np.array(lake.dataset("d").classes)
    for case, first in (("case_5001", [2, 3, 4, 4, 6]), ("case_5002", [1, 3, 4, 5, 6])):
        rows = [names[masks(lake, case)[time_s][2]].tolist() for time_s in range(0, 25, 5)]
        assert [row.index("Gauge") for row in rows] == first and set(rows[0]) == {"Gauge", "Pupil"}
    assert len(run(lake, tmp_path / "d").unchanged) == 3


def test_cataract_1k_pairs_its_polygons_with_images_and_never_with_videos(lake, tmp_path):
    write_cataract(tmp_path / "d", 5001, range(1, 8), end_s=21)
    for k in range(1, 8):
        write_image(tmp_path / f"d/masks/case_5001/img/case5001_{k:02}.png", k)
    [recording] = read(tmp_path / "d").recordings.values()
    assert recording.stills[0].location.name == recording.masks[0].location.name == "case5001_02.png"
    write_video(tmp_path / "d/videos/case_5001.mp4", 110)
    assert any("polygons were left out" in warning for warning in run(lake, tmp_path / "d").warnings)
    for image in (tmp_path / "d").rglob("*.png"):
        image.unlink()
    (tmp_path / "d/videos/case_5001.mp4").unlink()
    assert any("masks were left out" in warning for warning in run(lake, tmp_path / "d").warnings)
    assert not lake.current(MASKS, "d", GROUND_TRUTH)


@pytest.fixture(scope="module")
def cataract(test_data):
    return read(test_data / "cataract-1k")


def test_cataract_1k_is_painted_like_its_published_masks(cataract, test_data):
    assert Counter((bool(r.phases), bool(r.masks)) for r in cataract.recordings.values()) == {
        (True, True): 20,
        (True, False): 29,
        (False, True): 3,
    }
    assert len(cataract.classes.names) == 14 and not any(r.problems for r in cataract.recordings.values())
    drawings = {d.location.name: d for r in cataract.recordings.values() for d in r.masks.values()}
    published = [f for f in (test_data / "cataract-1k-instruments").glob("*/labels/*") if f.name in drawings]
    theirs = np.array([np.asarray(Image.open(file).convert("L")) > 0 for file in published])
    ours = np.array([drawings[file.name].paint(cataract.classes.names) > 3 for file in published])
    assert len(published) == 12 and (ours & theirs).sum() / (ours | theirs).sum() > 0.95


def test_cataract_1k_masks_agree_with_its_phases_at_this_timing_only(cataract):
    """By each set of instruments' most common phase."""

    def agreement(shift_s):
        phases = defaultdict(Counter)
        for recording in (r for r in cataract.recordings.values() if r.phases):
            for step, drawing in recording.masks.items():
                tools = {name for _, name, *_ in json.loads(drawing.data)[-1]} - {"Cornea", "Pupil", "Lens"}
                time_s = step * recording.image_step_s + shift_s
                now = [i.name for i in recording.phases.intervals if i.start_s <= time_s < i.end_s]
                phases[frozenset(tools)].update(now)
        return sum(max(c.values(), default=0) for c in phases.values()) / sum(
            c.total() for c in phases.values()
        )

    assert agreement(0) > max(agreement(-5), agreement(5)) + 0.1
    assert agreement(0) > max(agreement(shift_s) for shift_s in (-2.5, -1, 1, 2.5))
