"""Train, validation and test."""

from hypothesis import given
from hypothesis import strategies as st

from surglake.ingestion.splits import Member, assign_splits
from surglake.lake.splits import choose_split
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FRAMES
from tests import case_folder
from tests.case_folder import edit, splits
from tests.numbered_videos import write_video

source, run = case_folder.source, case_folder.run


def test_a_renamed_video_keeps_its_split_and_is_there_once(lake, source, run):
    run()
    before = splits(lake)
    (source / "videos.csv").write_text("video,id\na,S1\nb,S2\nc,S3\n")
    assert run().ok
    assert list(splits(lake).items()) == list(zip(["S1", "S2", "S3"], before.values(), strict=True))
    assert sorted(lake.samples.index(FRAMES, "d")) == sorted(lake.labels.read("d")) == ["S1", "S2", "S3"]


def test_a_mistyped_name_in_the_splits_puts_no_test_video_in_training(source, run):
    (source / "splits.csv").write_text("video,split\na,Train\nb,validation\ncc,test\n")
    assert run().failed == {"c": "splits.csv gives it no split; splits.csv line 4 ('cc') may mean it"}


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


def test_a_chosen_split_takes_the_patient_along_and_outlasts_the_files(lake, source, run):
    (source / "videos.csv").write_text("video,patient,split\na,P-01,train\nb,p1,train\nc,P2,train\n")
    run()
    choose_split(lake, "d", "a", "test")
    write_video(source / "e.mp4", 30, seed=9)
    edit(source / "videos.csv", "c,P2", "e,P1,train\nc,P2")
    report = run()
    assert report.ok and "it is in test as chosen on the page, and not in train" in str(report.warnings)
    assert splits(lake) == {"a": "test", "b": "test", "c": "train", "e": "test"}

    choose_split(lake, "d", "b", "train")
    run()
    edit(source / "videos.csv", "train", "val")
    run()
    assert set(splits(lake).values()) == {"val"}


def test_a_split_that_is_chosen_during_an_ingest_stands(lake, source, run):
    (source / "splits.csv").write_text("video,split\na,train\nb,train\nc,val\n")
    run()
    edit(source / "labels.csv", "a,2,6", "a,3,6")

    def meanwhile(function, items):
        choose_split(lake, "d", "a", "test")
        return map(function, items)

    run(mapper=meanwhile)
    run()
    assert splits(lake)["a"] == "test"
