"""Which video is which: ids that are reused, copies, patients, and folders that move."""

import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surglake.ingestion import ingest
from surglake.ingestion.report import grouped
from surglake.ingestion.splits import Member, assign_splits
from surglake.lake.footage import footage_groups
from surglake.storage import Location
from surglake.video import sample_jpegs
from surglake.video.signature import Gallery, likeness, sample_indices, sign
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Interval, patient_key
from surglake_schemas.settings.base import Sampling
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import VIDEOS
from surglake_serving.review import corrections
from tests import case_folder
from tests.case_folder import HEADER, edit, shown, splits
from tests.numbered_videos import write_scenes, write_video

source, run = case_folder.source, case_folder.run
CORRECTION = [Interval(0, 6, "Close")]


def ward(folder, first, labelled=True, files=("Muster",)):
    """Videos with the neutral ids S001, S002, ..., which show the numbers from `first`."""
    for position, name in enumerate(files):
        write_video(folder / f"{name}.mp4", 30, first=first + 100 * position)
    (folder / "videos.csv").write_text("file,id\n" + "".join(f"{f},S00{n}\n" for n, f in enumerate(files, 1)))
    if labelled:
        (folder / "labels.csv").write_text(HEADER + "S001,0,6,Open\n")
    return folder


@pytest.mark.parametrize("labelled", [False, True])
def test_two_folders_cannot_give_one_neutral_id_to_two_patients(lake, run, tmp_path, labelled):
    run(ward(tmp_path / "bern", 0))
    other = ward(tmp_path / "basel", 500, labelled, files=("Doe", "Roe"))
    for _ in range(2):  # The second time, the folder has a video of its own in the lake.
        report = run(other)
        assert "already has another video with this id" in report.failed["S001"] and not report.updated
        assert (shown(lake, "S001")[0], shown(lake, "S002")[0]) == (0, 600)


def test_a_folder_that_is_refilled_cannot_reuse_its_ids(lake, run, tmp_path):
    run(ward(tmp_path / "inbox", 0, files=("Muster", "Meier")))
    shutil.rmtree(tmp_path / "inbox")
    assert sorted(run(ward(tmp_path / "inbox", 500, files=("Doe", "Roe"))).failed) == ["S001", "S002"]


def test_a_neutral_video_may_change_in_its_own_folder(lake, run, tmp_path):
    run(folder := ward(tmp_path / "bern", 0, files=("Muster", "Meier")))
    write_video(folder / "Muster.mp4", 30, first=900)
    assert (run(folder).updated, shown(lake, "S001")[0]) == (["S001"], 900)


def test_other_footage_never_takes_over_corrections_unless_it_replaces_them(lake, source, run):
    run()
    lake.labels.correct("d", "a", CORRECTION, "someone", 1)
    write_video(source / "a.mp4", 30, tags={"title": "The same footage, tagged"})
    assert run().updated == ["a"] and lake.labels.corrected("d") == {"a"}
    write_video(source / "a.mp4", 30, first=700)
    assert "`replace=a`" in run().failed["a"] and shown(lake, "a")[0] == 0
    assert run(replace=["a"]).updated == ["a"] and shown(lake, "a")[0] == 700
    assert [interval.name for interval in lake.labels.read("d")["a"].phases] == ["Open", "Close"]
    assert run().unchanged == ["a", "b", "c"]


def test_a_replaced_video_loses_the_labels_that_came_from_elsewhere(lake, run, tmp_path):
    run(ward(tmp_path / "bern", 0))
    run(ward(tmp_path / "basel", 500, labelled=False), replace=["S001"])
    assert (shown(lake, "S001")[0], lake.labels.read("d")) == (500, {})


@pytest.mark.parametrize("was_corrected", [False, True])
def test_labels_of_replaced_footage_cannot_come_back(lake, run, tmp_path, was_corrected):
    run(ward(tmp_path / "bern", 0))
    labels, mine = lake.labels, [Interval(0, 1, "Open")]
    seen = labels.correct("d", "S001", mine, "Ann", 1) if was_corrected else 1
    run(ward(tmp_path / "basel", 500, labelled=False), replace=["S001"])
    now = labels.version("d", "S001")

    with pytest.raises(UsageError, match="labels other footage"):
        labels.restore("d", "S001", seen, "Ann", now)
    with pytest.raises(UsageError, match="has been replaced since"):
        labels.correct("d", "S001", mine, "Ann", seen)
    assert labels.follow_file("d", "S001", "Ann", now) == now and labels.read("d") == {}
    [video] = [video for video in lake.videos("d") if video.video_id == "S001"]
    assert [listed["version"] for listed in corrections.history(lake, video)["versions"]] == [now]

    labels.clear("d", "S001", "Ann", labels.correct("d", "S001", mine, "Ann", now))
    assert labels.restore("d", "S001", now + 1, "Ann", now + 2) == now + 3


def test_another_patients_video_does_not_take_an_id_in_the_same_folder(source, run):
    (source / "videos.csv").write_text("video,patient\na,P1\n")
    run()
    write_video(source / "a.mp4", 30, first=700)
    edit(source / "videos.csv", "P1", "P2")
    assert "of another patient" in run().failed["a"]


@pytest.mark.parametrize("copy_came_first", [False, True])
@pytest.mark.parametrize("name", ["a - Copy", "0"])
def test_the_labelled_copy_wins_and_the_failed_row_goes_with_its_file(
    lake, source, run, name, copy_came_first
):
    copy = shutil.copy(source / "a.mp4", source / f"{name}.mp4")
    if copy_came_first:
        run(copy)
    for _ in range(2):
        assert run().failed == {name: "it is a copy of a"}
        assert list(lake.frames("d")) == list(lake.labels.read("d")) == ["a", "b", "c"]
    copy.unlink()
    assert (run().cleared, lake.videos("d", status="failed")) == ([name], [])
    assert shown(lake, "a")[0] == 0


def test_a_copy_does_not_stand_in_for_a_labelled_video_that_fails(source, run):
    shutil.copy(source / "a.mp4", source / "z.mp4")
    edit(source / "labels.csv", "a,2,6", "a,2,600")
    assert sorted(run().failed) == ["a", "z"]


def test_a_failed_row_goes_when_its_file_gets_a_neutral_id(lake, source, run):
    (source / "Muster.mp4").write_text("broken")
    run()
    (source / "videos.csv").write_text("video,id\na,S1\nb,S2\nc,S3\nMuster,S4\n")
    run()
    assert [video.video_id for video in lake.videos("d", status=None)] == ["S1", "S2", "S3", "S4"]


def test_a_failed_video_keeps_its_given_split(lake, source, run):
    (source / "c.mp4").write_text("broken")
    (source / "splits.csv").write_text("video,split\na,train\nb,val\nc,test\n")
    run()
    assert [(video.video_id, video.split) for video in lake.videos("d", status="failed")] == [("c", "test")]


def test_labels_corrections_and_history_follow_a_new_id(lake, source, run, tmp_path):
    edit(source / "labels.csv", "c,0,2,Open\nc,2,6,Close\n", "")
    run()
    (later := tmp_path / "later.csv").write_text(HEADER + "c,0,6,Open\n")
    run(later)
    lake.labels.correct("d", "a", CORRECTION, "someone", 1)
    before = lake.labels.read("d")
    (source / "videos.csv").write_text("video,id\na,S1\nb,S2\nc,S3\n")
    assert run().ok
    assert lake.labels.read("d") == {"S1": before["a"], "S2": before["b"], "S3": before["c"]}
    assert [version.number for version in lake.labels.history("d", "S1")] == [0, 1, 2]


def test_files_that_were_loaded_singly_give_way_when_they_are_joined(lake, run, tmp_path):
    for name, first in (("x", 0), ("y", 15)):
        write_video(tmp_path / f"d/{name}.mp4", 15, first=first)
    run()
    (tmp_path / "d/videos.csv").write_text("file,id\nx,S1\ny,S1\n")
    assert run().added == ["S1"]
    assert [video.video_id for video in lake.videos("d", status=None)] == list(lake.frames("d")) == ["S1"]
    assert run(mapper=None).unchanged == ["S1"]


def test_two_surgeries_may_begin_with_the_same_file(run, tmp_path):
    for name, first in (("x", 100), ("y", 200)):
        write_video(tmp_path / f"d/{name}_part1.mp4", 5)
        write_video(tmp_path / f"d/{name}_part2.mp4", 15, first=first)
    assert run().added == ["x", "y"]


@pytest.mark.parametrize("spellings", [("P01", "p01"), ("0017", "17"), ("P-0017", "p 17"), ("Ä1", "ä01")])
def test_one_patient_in_two_spellings_has_one_split(lake, source, run, spellings):
    (source / "videos.csv").write_text("video,patient\na,{}\nb,{}\nc,Q\n".format(*spellings))
    assert "taken as one patient" in run().warnings[0]
    assert splits(lake)["a"] == splits(lake)["b"] != splits(lake)["c"]


@pytest.mark.parametrize("pair", [("P1", "P10"), ("1-23", "12-3"), ("P1", "Q1"), ("?", "-")])
def test_other_patients_stay_apart(pair):
    assert patient_key(pair[0]) != patient_key(pair[1])


@given(st.lists(st.tuples(*[st.sampled_from([None, "p", "q", "r", "s"])] * 2), min_size=1, max_size=25))
def test_videos_linked_by_patient_or_footage_share_a_split(ties):
    members = [
        Member(f"v{n}", patient, True, None, None, footage) for n, (patient, footage) in enumerate(ties)
    ]
    dealt, _ = assign_splits(members, IngestSettings())
    for one in members:
        for other in members:
            if (one.patient and one.patient == other.patient) or (
                one.footage and one.footage == other.footage
            ):
                assert dealt[one.video_id] == dealt[other.video_id]


def test_a_patient_or_a_surgery_in_one_datasets_train_and_anothers_test_is_named(lake, source, run, tmp_path):
    (source / "videos.csv").write_text("video,patient,split\na,P01,train\nb,P2,val\nc,P3,test\n")
    run()
    write_video(tmp_path / "other/x.mp4", 10, first=500)
    shutil.copy(source / "b.mp4", tmp_path / "other/y.mp4")
    shutil.copy(source / "c.mp4", tmp_path / "other/z.mp4")
    (tmp_path / "other/videos.csv").write_text("video,patient,split\nx,p1,test\ny,,test\nz,P3,test\n")
    first, second = ingest(lake, Location.of(tmp_path / "other"), None, IngestSettings()).warnings
    assert first.startswith("x: it is in test here, and the same patient is in train of 'd' (a)")
    assert second.startswith("y: it is in test here, and the same footage is in val of 'd' (b)")


@pytest.fixture
def scenes(tmp_path):
    for seed in range(5):
        write_scenes(tmp_path / f"d/v{seed}.mp4", seed, 20)
    (tmp_path / "d/labels.csv").write_text(HEADER + "".join(f"v{n},0,20,Open\n" for n in range(5)))
    return tmp_path / "d"


def add_copy(folder, name, seed):
    write_scenes(folder / f"{name}.avi", seed, 20.5, fps=4, width=48, codec="mpeg4")
    with (folder / "labels.csv").open("a") as sheet:
        sheet.write(f"{name},0,20,Open\n")


@pytest.mark.parametrize("together", [False, True])
def test_a_re_encoded_copy_joins_its_originals_split(lake, run, scenes, together):
    before = {} if together or not run().ok else splits(lake)
    for seed in range(5):
        add_copy(scenes, f"w{seed}", seed)
    report = run()
    after = splits(lake)
    assert [after[f"v{n}"] for n in range(5)] == [after[f"w{n}"] for n in range(5)]
    assert before.items() <= after.items() and len(set(after.values())) == 3
    assert report.ok and len(report.added) == (10 if together else 5)
    assert sum("show the same footage" in warning for warning in report.warnings) == 5
    assert len(run(mapper=None).unchanged) == 10 and splits(lake) == after


def test_a_re_encoded_copy_in_another_given_split_fails(run, scenes):
    add_copy(scenes, "w", 0)
    (scenes / "splits.csv").write_text("video,split\nv0,train\nv1,train\nv2,val\nv3,test\nv4,test\nw,test\n")
    for report in (run(), run()):
        assert report.failed["w"] == "the same footage is in two splits: v0 in train, w in test"
        assert "w" not in report.added


@pytest.mark.parametrize(("length_s", "copy_s"), [(32, 32.04), (64.5, 63), (35.1, 34.9), (3000, 3001.9)])
def test_a_copy_is_found_at_any_length(length_s, copy_s):
    def signed(seed, duration_s):
        return b"".join(
            bytes(hash((seed, index, cell)) % 251 for cell in range(16))
            for index in sample_indices(duration_s, 1, 10**6)
        )

    gallery = Gallery()
    for seed in range(20):
        gallery.add(signed(seed, length_s), length_s, f"v{seed}")
    assert (gallery.find(signed(7, copy_s), copy_s), gallery.find(signed(99, copy_s), copy_s)) == ("v7", None)


def test_stretches_of_real_surgeries_are_not_alike(test_data):
    signatures = []
    for name in ("video01", "video04"):
        video = Location.of(test_data / f"cholec80-mini/videos/{name}.mp4")
        jpegs = [sample.jpeg for sample in sample_jpegs(video, Sampling())]
        signatures += [sign(jpegs[start : start + 12]) for start in range(0, len(jpegs) - 12, 12)]
    pairs = [likeness(a, b) for n, a in enumerate(signatures) for b in signatures[:n]]
    assert len(pairs) > 2000 and max(pairs) < 0.6


def test_videos_that_stand_still_are_not_taken_for_copies(lake, run, tmp_path):
    for seed in range(2):
        write_scenes(tmp_path / f"d/v{seed}.mp4", seed, 20, scene_s=20)
    run()
    assert len(set(footage_groups(lake).values())) == 2


@pytest.mark.parametrize("change", ["time", "setting", "other labels"])
def test_labels_from_their_own_folder_outlive_changes_to_the_videos_folder(
    lake, source, run, tmp_path, change
):
    edit(source / "labels.csv", "c,0,2,Open\nc,2,6,Close\n", "")
    run()
    (later := tmp_path / "later.csv").write_text(HEADER + "c,0,6,Open\n")
    run(later)
    for video in source.glob("*.mp4"):
        os.utime(video, (1, 1))
    if change == "other labels":
        edit(source / "labels.csv", "b,0,2,Open\nb,2,6,Close\n", "")
    run(**{"jpeg_quality": 50} if change == "setting" else {})
    assert lake.labels.read("d")["c"].phases == (Interval(0, 6, "Open"),)
    assert ("b" in lake.labels.read("d")) == (change != "other labels")


def test_tool_labels_and_phase_labels_may_come_from_two_places(lake, source, run, tmp_path):
    run()
    (tools := tmp_path / "tools.csv").write_text("video,start,end,tool\na,1,2,Hook\n")
    run(tools)
    edit(source / "labels.csv", "a,2,6", "a,3,6")
    run()
    labels = lake.labels.read("d")["a"]
    assert ([i.start_s for i in labels.phases], [i.name for i in labels.tools]) == ([0, 3], ["Hook"])


def test_a_corrected_video_is_unchanged_the_next_time(lake, source, run):
    run()
    lake.labels.correct("d", "a", CORRECTION, "someone", 1)
    run(source / "labels.csv")
    assert run(source / "labels.csv").unchanged == run().unchanged == ["a", "b", "c"]


@pytest.mark.parametrize("sheet", ["", "video,id\na,a1\nb,b1\nc,c1\n"])
def test_a_file_may_change_after_its_folder_has_moved(lake, source, run, tmp_path, sheet):
    if sheet:
        (source / "videos.csv").write_text(sheet)
    run()
    moved = source.rename(tmp_path / "archive")
    write_video(moved / "a.mp4", 30, first=700)
    assert run(moved).ok and shown(lake, "a1" if sheet else "a")[0] == 700


def test_the_only_file_of_a_moved_folder_may_grow_but_not_become_another(lake, run, tmp_path):
    write_video(tmp_path / "d/a.mp4", 60, options={"qp": "0"})
    run()
    shutil.rmtree(tmp_path / "d")
    write_video(tmp_path / "other/a.mp4", 60, first=700)
    assert "option `replace" in run(tmp_path / "other").failed["a"]
    write_video(tmp_path / "moved/a.mp4", 90, options={"qp": "0"})
    assert run(tmp_path / "moved").updated == ["a"]


def test_a_loaded_video_outlives_a_copy_that_broke_off(lake, source, run):
    run()
    (source / "a.mp4").write_bytes((source / "a.mp4").read_bytes()[:500])
    assert list(run().failed) == ["a"]
    (source / "a.mp4").unlink()
    assert run().ok and list(lake.frames("d")) == list(lake.labels.read("d")) == ["a", "b", "c"]


def test_videos_may_get_neutral_ids_as_their_folder_moves(lake, source, run, tmp_path):
    run()
    moved = shutil.copytree(source, tmp_path / "moved", copy_function=shutil.copy)
    shutil.rmtree(source)
    (moved / "videos.csv").write_text("video,id\na,S1\nb,S2\nc,S3\n")
    assert run(moved).ok and list(lake.frames("d")) == ["S1", "S2", "S3"]


def test_a_renamed_video_keeps_the_labels_of_its_old_name(lake, source, run):
    run()
    before = lake.labels.read("d")["a"]
    (source / "a.mp4").rename(source / "z.mp4")
    for _ in range(2):
        run()
        assert lake.labels.read("d")["z"] == before


@pytest.mark.parametrize("ids", ["abc", "XYZ"])
def test_sheets_may_go_on_naming_a_video_that_was_archived(lake, source, run, ids):
    rows = zip("abc", ids, ("train", "", "test"), strict=True)
    (source / "videos.csv").write_text("file,id,split\n" + "".join(f"{','.join(row)}\n" for row in rows))
    run()
    before = lake.labels.read("d"), splits(lake)
    (source / "a.mp4").unlink()
    report = run()
    assert (report.ok, report.unchanged, lake.labels.read("d"), splits(lake)) == (True, [*ids[1:]], *before)


def test_labels_do_not_go_to_a_namesake_in_another_folder(lake, run, tmp_path):
    write_video(tmp_path / "d/basel/case1.mp4", 30)
    (labels := tmp_path / "d/labels.csv").write_text(HEADER + "bern/case1.mp4,0,6,Open\n")
    assert "not among the videos" in run().problems[0] and lake.labels.read("d") == {}
    edit(labels, "bern/", "D:\\OP\\Basel\\videos\\")
    assert run().ok and list(lake.labels.read("d")) == ["basel_case1"]


def test_a_neutral_id_of_format_1_is_not_taken_for_the_first_folder_that_claims_it(lake, run, tmp_path):
    run(ward(tmp_path / "bern", 0, files=("Muster", "Meier")))
    lake.rows.update(VIDEOS, lambda row: {**row, "source_key": None})
    other = ward(tmp_path / "basel", 500)
    shutil.copy(tmp_path / "bern/Meier.mp4", other)
    shutil.copy(tmp_path / "bern/videos.csv", other)
    assert list(run(other).failed) == ["S001"] and shown(lake, "S001")[0] == 0


def test_one_warning_for_many_videos_is_said_once():
    many = [f"v{n}: v{n}.txt ends {n}.5 s early" for n in range(40)]
    assert grouped([*many, "a: one", "b: one", "plain"]) == [
        "v0: v0.txt ends 0.5 s early (likewise 39 more: v1, v2, v3, ...)",
        *("a: one", "b: one", "plain"),
    ]
