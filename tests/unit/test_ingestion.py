"""A user's own folder, through reruns, mistakes and interruptions."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from surglake.ingestion import examination, ingest, pipeline
from surglake.ingestion.splits import Member, assign_splits
from surglake.lake import Lake
from surglake.lake.samples import matrix
from surglake.storage import Location
from surglake.timeline import phase_ids
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import ERASURES, FEATURES, FRAMES, GROUND_TRUTH, IMPORTED, MASKS, TABLES
from tests.numbered_videos import draw, number_in, write_video

HEADER = "video,start,end,phase\n"


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "d"
    for seed, name in enumerate("abc"):
        write_video(folder / f"{name}.mp4", 30, seed=seed)
    (folder / "labels.csv").write_text(
        HEADER + "".join(f"{name},0,2,Open\n{name},2,6,Close\n" for name in "abc")
    )
    return folder


@pytest.fixture
def run(lake, tmp_path):
    def run(folder=tmp_path / "d", mapper=map, dry_run=False, **settings):
        return ingest(lake, Location.of(folder), "d", IngestSettings(**settings), mapper, dry_run)

    return run


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def shown(lake, video_id):
    return [number_in(jpeg) for jpeg in lake.frames("d")[video_id].read()["jpeg"].to_pylist()]


def splits(lake):
    return {video.video_id: video.split for video in lake.videos("d")}


def lake_bytes(lake):
    """All text that any version of any table holds."""
    import pyarrow.parquet as pq

    files = [file.location for file in lake.root.walk()]
    tables = (str(pq.read_table(f.path).to_pylist()).encode() for f in files if f.suffix == ".parquet")
    return b"".join([*tables, *(f.uri.removeprefix(lake.root.uri).encode() + f.read_bytes() for f in files)])


def test_a_second_ingest_opens_no_video_and_commits_nothing(lake, source, run):
    report = run(fps=2)
    assert (report.added, report.frames_written, report.ok) == (["a", "b", "c"], 36, True)
    assert shown(lake, "a") == [n * 5 // 2 for n in range(12)]
    assert sorted(splits(lake).values()) == ["test", "train", "val"]
    versions = lake.table_versions(*TABLES.values())
    assert run(mapper=None).unchanged == ["a", "b", "c"]
    assert lake.table_versions(*TABLES.values()) == versions


def test_only_what_changed_is_done_again(lake, source, run):
    run()
    before = lake.frames("d")
    edit(source / "labels.csv", "a,2,6,Close", "a,3,6,Close")
    write_video(source / "b.mp4", 35, seed=9)
    os.utime(source / "c.mp4", (1, 1))
    report = run()
    after = lake.frames("d")
    assert (report.frames_written, after["a"], after["c"]) == (7, before["a"], before["c"])
    assert after["b"].fingerprint != before["b"].fingerprint
    assert lake.labels.read("d")["a"].phases[1].start_s == 3
    assert run(jpeg_quality=50).frames_written == 19


def test_a_label_change_hashes_nothing(source, run, monkeypatch):
    run()
    edit(source / "labels.csv", "a,2,6", "a,3,6")
    monkeypatch.delattr(examination, "content_hash")
    assert run().updated == ["a"]


def test_bad_videos_are_listed_while_the_rest_load(lake, source, run):
    good = (source / "b.mp4").read_bytes()
    (source / "b.mp4").write_bytes(good[: len(good) // 2])
    (source / "empty.mov").touch()
    report = run()
    assert (report.added, sorted(report.failed), report.ok) == (["a", "c"], ["b", "empty"], False)
    assert "b.mp4 cannot be read" in lake.videos("d", status="failed")[0].error
    (source / "b.mp4").write_bytes(good)
    assert run().added == ["b"]


def test_a_labelling_mistake_costs_no_frames_and_no_split(lake, source, run):
    run()
    before = splits(lake)
    edit(source / "labels.csv", "a,2,6", "a,2,600")
    assert "end at 600.00 s and the video at 6.00 s" in run().failed["a"]
    edit(source / "labels.csv", "a,2,600", "a,2,6")
    assert (run().frames_written, splits(lake)) == (0, before)


def test_an_unreadable_label_file_changes_nothing(lake, source, run):
    run()
    (source / "labels.csv").write_text("")
    with pytest.raises(SurglakeError, match=r"labels\.csv"):
        run()
    assert len(lake.labels.read("d")) == len(lake.videos("d")) == 3


def test_a_dry_run_lists_every_problem_and_writes_nothing(lake, source, run):
    shutil.copy(source / "a.mp4", source / "z.mp4")
    (source / "broken.mp4").write_text("not a video")
    (source / "splits.csv").write_text("video,split\na,train\nz,test\nb,val\nc,val\n")
    edit(source / "labels.csv", "b,2,6,Close", "b,1,6,Close\nq,0,1,Open")
    edit(source / "labels.csv", "c,2,6", "c,2,60")
    report = run(dry_run=True)
    assert (report.added, sorted(report.failed)) == (["a"], ["b", "broken", "c", "z"])
    assert report.failed["z"] == "it is a copy of a, and the two are in train and test"
    assert report.problems == ["labels.csv line 6: 'q' is not among the videos"]
    assert not lake.root.exists()
    assert run().failed == report.failed


def test_corrections_outlive_changed_files_and_mended_names_retire(lake, source, run):
    edit(source / "labels.csv", "c,2,6,Close", "c,2,6,Clsoe")
    run()
    lake.labels.correct("d", "a", [Interval(0, 6, "Close")], "someone", base_version=1)
    edit(source / "labels.csv", "Clsoe", "Close")
    edit(source / "labels.csv", "a,0,2", "a,1,2")
    assert "a: its corrected phases were kept in place of those in the files" in run().warnings
    assert lake.labels.read("d")["a"].phases == (Interval(0, 6, "Close", "person"),)
    assert lake.dataset("d").phases == ["Open", "Close"]


def test_labels_and_videos_may_come_separately(lake, source, run, tmp_path):
    (tmp_path / "later").mkdir()
    shutil.move(source / "labels.csv", tmp_path / "later")
    run()
    assert set(splits(lake).values()) == {None}
    assert run(tmp_path / "later").updated == ["a", "b", "c"]
    run()
    assert (len(lake.labels.read("d")), len(lake.frames("d"))) == (3, 3)
    assert sorted(splits(lake).values()) == ["test", "train", "val"]


def test_labels_from_elsewhere_never_cost_a_video_its_frames(lake, source, run, tmp_path):
    edit(source / "labels.csv", "c,0,2,Open\nc,2,6,Close\n", "")
    run()
    (tmp_path / "later").mkdir()
    (later := tmp_path / "later/labels.csv").write_text(HEADER + "c,0,600,Open\n")
    assert "end at 600.00 s" in run(later).failed["c"]
    edit(later, "600", "6")
    assert (run(later).updated, run(later).unchanged, run().unchanged) == (["c"], ["c"], ["a", "b", "c"])
    assert len(lake.frames("d")) == len(lake.labels.read("d")) == 3

    edit(source / "labels.csv", "a,2,6", "a,2,600")
    run()
    later.write_text(HEADER + "a,0,6,Open\n")
    assert "must be mended first" in run(later).failed["a"]
    assert "a" in lake.samples.index(FRAMES, "d")


def test_a_copy_ingested_alone_is_no_rename(source, run):
    run()
    assert run(shutil.copy(source / "a.mp4", source / "z.mp4")).failed == {"z": "it is a copy of a"}


def test_another_folders_video_never_replaces_one_of_the_same_name(lake, source, run, tmp_path):
    run()
    write_video(tmp_path / "other/a.mp4", 10, first=500)
    assert "already has another video with this id" in run(tmp_path / "other").failed["a"]
    assert shown(lake, "a")[0] == 0


def test_an_erased_video_does_not_come_back(lake, source, run, tmp_path):
    elsewhere = Lake(tmp_path / "elsewhere")
    ingest(elsewhere, Location.of(source), "d", IngestSettings())
    lake.rows.replace(ERASURES, [{"content_hash": elsewhere.videos("d")[0].content_hash}])
    assert run(dry_run=True).erased == run().erased == ["a"]
    assert (
        [video.video_id for video in lake.videos("d", status=None)]
        == list(lake.labels.read("d"))
        == ["b", "c"]
    )


def test_a_models_predictions_are_not_taken_as_labels(lake, source, run):
    (source / "labels.csv").unlink()
    (source / "a.csv").write_text("time_s,phase,confidence\n0,Open,0.9\n1,Open,0.9\n")
    assert "predictions" in run().warnings[0]
    assert not lake.labels.read("d")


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
    everything = lake_bytes(lake)
    assert not [
        word for word in (b"ller", b"Brien", b"Smithers", b"Newcomer", b"Tagged") if word in everything
    ]
    assert run().unchanged == ["S0", "S1", "S2"]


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


def test_a_renamed_video_keeps_its_split_and_is_there_once(lake, source, run):
    run()
    before = splits(lake)
    (source / "videos.csv").write_text("video,id\na,S1\nb,S2\nc,S3\n")
    assert run().ok
    assert list(splits(lake).items()) == list(zip(["S1", "S2", "S3"], before.values(), strict=True))
    assert sorted(lake.samples.index(FRAMES, "d")) == sorted(lake.labels.read("d")) == ["S1", "S2", "S3"]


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


def test_a_mistyped_name_in_the_splits_puts_no_test_video_in_training(source, run):
    (source / "splits.csv").write_text("video,split\na,Train\nb,validation\ncc,test\n")
    assert run().failed == {"c": "splits.csv gives it no split; splits.csv line 4 ('cc') may mean it"}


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


def test_a_long_video_is_shared_between_tasks(lake, run, tmp_path, monkeypatch):
    write_video(tmp_path / "d/a.mp4", 300)
    monkeypatch.setattr(pipeline, "_PIECE_LIMITS_S", (0.005, 0.005))
    run(mapper=lambda function, items: map(function, reversed(items)))
    assert len(lake.frames("d")["a"].files) > 3
    assert shown(lake, "a") == list(range(0, 300, 5))


def test_an_interrupted_run_keeps_finished_videos_and_ends_as_a_clean_one(lake, source, run, tmp_path):
    calls = []

    def interrupted(function, items):
        calls.append(items)
        for position, item in enumerate(reversed(items)):
            if len(calls) == 2 and position == 1:
                raise KeyboardInterrupt
            yield function(item)

    with pytest.raises(KeyboardInterrupt):
        run(mapper=interrupted)
    assert run().added == ["a", "b"]
    clean = Lake(tmp_path / "clean")
    ingest(clean, Location.of(source), "d", IngestSettings())
    assert splits(lake) == splits(clean)


def test_simultaneous_ingests_leave_each_video_once(lake, tmp_path):
    for seed in range(6):
        write_video(tmp_path / f"all/v{seed}.mp4", 15, seed=seed)
    for first in range(4):
        (folder := tmp_path / f"part{first}").mkdir()
        for seed in range(first, first + 3):
            shutil.copy(tmp_path / f"all/v{seed}.mp4", folder)
        (folder / "labels.csv").write_text(
            HEADER + "".join(f"v{n},0,3,P{n}\n" for n in range(first, first + 3))
        )

    def load(first):
        return ingest(Lake(lake.root), Location.of(tmp_path / f"part{first}"), "d", IngestSettings())

    with ThreadPoolExecutor(4) as pool:
        assert all(report.ok for report in pool.map(load, range(4)))
    counts = lake.sql(
        "SELECT (FROM videos SELECT count(*)), (FROM frames SELECT count(*)), count(*) FROM phase_labels"
    )
    assert [column[0].as_py() for column in counts.columns] == [6, 18, 6]
    assert sorted(lake.dataset("d").phases) == [f"P{n}" for n in range(6)]
    before = splits(lake)
    assert [load(first).frames_written for first in range(4)] == [0] * 4
    assert splits(lake) == before and None not in before.values()


@given(st.lists(st.sampled_from([None, None, "p", "q", "r"]), min_size=1, max_size=40), st.integers(0, 40))
def test_new_videos_never_move_old_ones_and_patients_stay_together(patients, count):
    members = [Member(f"v{n}", patient, True, None, None) for n, patient in enumerate(patients)]
    first, _ = assign_splits(members[:count], IngestSettings())
    second, conflicts = assign_splits(
        [m._replace(stored=first.get(m.video_id)) for m in members], IngestSettings()
    )
    assert not conflicts and first.items() <= second.items()
    groups = {member.patient or member.video_id for member in members}
    assert len({(m.patient or m.video_id, second[m.video_id]) for m in members}) == len(groups)
    assert len(set(second.values())) == min(3, len(groups))


def test_a_patient_in_two_given_splits_is_refused(source, run):
    (source / "videos.csv").write_text("video,patient,split\na,P1,train\nb,P1,test\nc,P2,val\n")
    report = run()
    assert report.added == ["c"]
    assert report.failed["a"] == "one patient's videos are in two splits: a in train, b in test"


def test_the_command_needs_neither_torch_nor_ray_for_a_small_job(source, lake):
    (source / "broken.mp4").touch()
    write_video(source / "é.mp4", 5, seed=9)
    ascii_locale = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    program = (
        "import atexit, sys; atexit.register(lambda: print({'torch', 'ray'} & set(sys.modules)));"
        "from surglake_cli.app import main; main()"
    )
    command = [sys.executable, "-c", program, "ingest", source, "--json", "--lake", lake.root.uri]
    done = subprocess.run(command, capture_output=True, text=True, env=ascii_locale)
    assert done.returncode == 1 and "Failed: broken: broken.mp4 cannot be read" in done.stderr
    *report, imported = done.stdout.splitlines()
    assert (json.loads("".join(report))["added"], imported) == (["a", "b", "c", "é"], "set()")
