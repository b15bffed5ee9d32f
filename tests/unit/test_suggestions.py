"""What `suggest` offers, with a model and without."""

import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import surglake
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.storage import Location
from surglake.suggestions import choosing, suggest
from surglake.suggestions.candidates import Candidates, Sources, Totals
from surglake.timeline import UNLABELLED
from surglake.video import sample_frames
from surglake_cli.app import app
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Interval, Labels
from surglake_schemas.settings.ingest import IngestSettings


@pytest.fixture
def lake(phantom_lake, tmp_path):
    return Lake(shutil.copytree(phantom_lake.root.path, tmp_path / "lake"))


def moments(suggestions):
    return [(suggestion.video_id, suggestion.time_s) for suggestion in suggestions]


def test_it_offers_each_untagged_frame_of_surgery_once_and_no_test_video(lake):
    [test], [first, *_] = ([v.video_id for v in lake.videos("phantom", split)] for split in ("test", "train"))
    labels = lake.labels.read("phantom")[first]
    lake.labels.ingest("phantom", {first: replace(labels, out_of_body=(Interval(10, 30),))})
    lake.tags.name_tools("phantom", ["Knife"])
    tagged = moments(suggest(lake, "phantom", 3))
    assert tagged == moments(surglake.suggest(3, lake=lake))
    for video_id, time_s in tagged:
        lake.tags.save("phantom", video_id, time_s, {"Knife": True}, "someone")
    rest = moments(suggest(lake, "phantom", 5000, skip=[(first, 40.0)]))
    assert len(rest) == len(set(rest)) > 150 and test not in dict(rest)
    assert set(rest).isdisjoint([*tagged, (first, 40), *((first, time_s) for time_s in range(10, 30))])
    assert set(dict(moments(suggest(lake, "phantom", 9, "scoring")))) == {test}
    with pytest.raises(UsageError, match="from 1 to 5000"):
        suggest(lake, "phantom", 0)


def test_moments_and_videos_are_those_without_phases(lake):
    assert suggest(lake, "phantom", 5, "phases") == suggest(lake, "phantom", 5, "videos") == []
    bare, half, *_ = (video.video_id for video in lake.videos("phantom", "train"))
    phases = (Interval(0, 30, lake.dataset().phases[0]),)
    lake.labels.ingest("phantom", {bare: Labels(), half: Labels(phases)})
    found = moments(suggest(lake, "phantom", 20, "phases"))
    assert len(found) == 20 and all(v == bare or (v == half and time_s >= 30) for v, time_s in found)
    assert [suggestion.video_id for suggestion in suggest(lake, "phantom", 5, "videos")] == [bare]


def test_with_no_model_a_frame_has_the_phase_of_the_nearest_timestamp(lake, phantom_folder, tmp_path):
    (folder := tmp_path / "new").mkdir()
    shutil.copy(min((phantom_folder / "videos").iterdir()), folder / "v.mp4")
    (folder / "timestamps.csv").write_text("video,inside,phase\nv,2,Short\nv,14,Long\n")
    assert ingest(lake, Location.of(folder), "new", IngestSettings()).ok
    sources = Sources.of(lake, "new")
    found = sources.candidates(["v"], 10, set(), np.random.default_rng(0))
    assert found.phase.tolist() == ["Short" if time_s <= 8 else "Long" for time_s in found.time_s]
    assert found.time_s[found.has_phase].tolist() == [2, 14]


def test_the_command_writes_a_sheet_that_loads_once_it_is_filled(lake, tmp_path):
    lake.tags.name_tools("phantom", ["Knife", "Lens"])
    words = ["suggest", "--count=7", "--json", f"--lake={lake.root}", f"--out={tmp_path / 'round.csv'}"]
    printed = json.loads(CliRunner().invoke(app, words).stdout)
    (sheet := tmp_path / "round.csv").write_text(sheet.read_text().replace(",,", ",1,0"))
    assert ingest(lake, Location.of(sheet), "phantom", IngestSettings()).tags_changed == 7
    stored = lake.sql("SELECT DISTINCT video_id, time_s FROM tool_tags").to_pylist()
    assert {tuple(row.values()) for row in stored} == {(row["video_id"], row["time_s"]) for row in printed}
    assert "may hold tags" in str(CliRunner().invoke(app, words).exception)


def test_with_no_model_it_passes_over_all_that_is_not_surgery(test_data, tmp_path):
    surgery = sorted(
        (test_data / "frame-folder").rglob("*.jpg"), key=lambda file: int(file.stem.split("_")[-1])
    )
    scenes = (
        test_data / "containers" / name for name in ("nasa_13013.mp4", "freeMXF-mxf1a.mxf", "sample.avi")
    )
    others = [Image.fromarray(s.rgb) for file in scenes for s in sample_frames(Location.of(file), 1)]
    blank = [Image.new("RGB", (8, 8), colour) for colour in ("black", "blue", "red") for _ in range(8)]
    frames = [*others, *map(Image.open, surgery[::5]), *blank]
    (folder := tmp_path / "d" / "case").mkdir(parents=True)
    for n, frame in enumerate(frames):
        frame.resize((250, 250)).save(folder / f"{n}.jpg")
    ingest(lake := Lake(tmp_path / "new"), Location.of(folder.parent), "d", IngestSettings(source_fps=1))
    times_s = [suggestion.time_s for suggestion in suggest(lake, "d", 200)]
    assert len(times_s) > 45 and len(others) <= min(times_s) and max(times_s) < len(frames) - len(blank)


@pytest.mark.acceptance
def test_a_camera_with_another_white_balance_is_not_passed_over(test_data, tmp_path):
    (folder := tmp_path / "d").mkdir()
    for name in ("chole-1", "chole-4"):
        shutil.copy(next((test_data / "clips").glob(f"{name}.*")), folder)
    ingest(lake := Lake(tmp_path / "new"), Location.of(folder), "d", IngestSettings())
    assert sorted(dict(moments(suggest(lake, "d", 5, "videos")))) == ["chole-1", "chole-4"]


def candidates(looks, tools=(), tool_logits=None, phase=""):
    count = len(looks)
    yes, rows = np.ones(count, bool), np.arange(count)
    untagged = np.full((count, len(tools)), UNLABELLED)
    return Candidates(
        *(["v"], tools, 0 * rows, rows, rows, 10.0 * rows, looks.astype(np.float32)),
        *(np.zeros((count, 0)) if tool_logits is None else tool_logits, untagged),
        *(np.full(count, phase, object), np.full(count, np.nan), ~yes, ~yes, ~yes, yes, yes),
    )


def picks(found, count, **tool_frames):
    ranked = choosing.frames_to_tag(found, Totals(Counter(tool_frames), Counter()), np.random.default_rng(0))
    return [next(ranked)[0] for _ in range(count)]


def test_with_no_spotter_a_rare_scene_and_a_short_phase_get_their_turn():
    random = np.random.default_rng(0)
    scene = np.repeat(np.arange(5), [900, 25, 25, 25, 25])
    looks = np.eye(8)[scene] + 0.003 * random.standard_normal((1000, 8))
    assert set(scene[picks(candidates(looks), 10)]) == set(range(5))
    short = candidates(random.standard_normal((1000, 8)), phase=np.where(scene == 4, "short", "long"))
    assert (scene[picks(short, 30)] == 4).sum() >= 8


def test_with_a_spotter_most_frames_are_near_the_threshold_of_the_rare_tool():
    random = np.random.default_rng(0)
    logits = random.normal(-6, 4, (3000, 2))
    found = candidates(random.standard_normal((3000, 200)), ["Common", "Rare"], logits)
    common, rare = (np.abs(logits[picks(found, 80, Common=100, Rare=5)]) < 0.5).sum(axis=0)
    assert rare > 55 and 5 <= common < 20


def test_a_tool_is_sought_in_the_phase_in_which_it_was_tagged():
    random, rows = np.random.default_rng(0), np.arange(3000)
    is_clipping, is_tagged = rows < 200, rows % 10 == 0
    phase = np.where(is_clipping, "Clipping", "Other")
    found = candidates(
        random.standard_normal((3000, 200)), ["Clipper"], random.normal(-5, 2, (3000, 1)), phase
    )
    assert is_clipping[picks(found, 40)].sum() < 12
    tags = np.where(is_tagged, is_clipping & (rows % 20 == 0), UNLABELLED)[:, None]
    assert is_clipping[picks(found._replace(tool_labels=tags, has_tools=is_tagged), 40)].sum() > 20
