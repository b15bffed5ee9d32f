"""What ingest keeps out of the lake, judged by a search of every byte and cell."""

import csv
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from surglake.ingestion import ingest
from surglake.ingestion.label_import import import_labels
from surglake.readers.sheets.personal_columns import kind_of_column
from surglake.storage import Location
from surglake_cli.app import app
from surglake_schemas.errors import UsageError
from surglake_schemas.settings.ingest import IngestSettings
from tests import case_folder
from tests.case_folder import HEADER, edit
from tests.lake_contents import holding
from tests.numbered_videos import write_video
from tests.patients import FILES, leaks, write_sheet, write_ward

run, source = case_folder.run, case_folder.source


@pytest.fixture
def ward(tmp_path):
    return write_ward(tmp_path / "d")


@pytest.fixture
def key(tmp_path):
    return tmp_path / "keys/key.csv"


def ids_in(key):
    with key.open(encoding="utf-8-sig") as file:
        return {row["original_id"]: row["video_id"] for row in csv.DictReader(file)}


def test_no_identifier_reaches_the_lake_and_patients_stay_together(lake, run, ward, key):
    (ward / "Quill Zebedee broken.mp4").write_text("half copied")
    assert not run(neutral_ids=str(key), dry_run=True).ok and not key.exists()
    report = run(neutral_ids=str(key))
    ids = ids_in(key)
    assert set(report.added) == {ids[file] for file in FILES}
    assert "(it is Quill Zebedee broken)" in report.failed[ids["Quill Zebedee broken"]]
    assert leaks(lake) == []
    assert key.stat().st_mode & 0o077 == 0
    videos = {video.video_id: video for video in lake.videos()}
    left, right, *others = (videos[ids[file]] for file in FILES)
    assert (left.patient, left.split) == (right.patient, right.split)
    assert len({video.patient for video in (left, *others)}) == len({v.split for v in videos.values()}) == 3
    assert left.metadata == {"surgeon": "A", "bmi": "24", "surgery_date": "2024-03"}
    assert lake.labels.read("d").keys() == videos.keys()
    left_out = "Patient ID, Patient name, MRN, Date of birth, Address, E-mail, Accession no, Who, Ref, Notes."
    assert any(left_out in notice for notice in report.notices)


def test_the_dataset_remembers_its_key(lake, run, ward, key, tmp_path):
    first = run(neutral_ids=str(key))
    write_video(ward / "Newcomer Nadia.mp4", 10, first=400)
    report = run()
    assert (report.unchanged, report.added) == (first.added, [ids_in(key)["Newcomer Nadia"]])
    before = lake.videos()
    (later := tmp_path / "later.csv").write_text(HEADER + "newcomer nadia.mp4,0,2,Close\n")
    (tags := tmp_path / "tags.csv").write_text("video,time,Hook\nNewcomer Nadia,0,1\nNewcomer Nadia,1,0\n")
    assert run(later).ok and run(tags).ok
    labels = lake.labels.read("d")[report.added[0]]
    assert (labels.phases[0].name, len(labels.tags)) == ("Close", 2)
    assert [(v.patient, v.metadata) for v in lake.videos()] == [(v.patient, v.metadata) for v in before]
    assert leaks(lake) == holding(lake, "Newcomer", "newcomer") == []

    moved = key.rename(tmp_path / "moved.csv")
    for settings in ({}, {"neutral_ids": str(tmp_path / "typo.csv")}):
        with pytest.raises(UsageError, match="is not the key of 'd'"):
            run(**settings)
    moved.write_text(moved.read_text("utf-8-sig").replace('"', "").replace(", ", " ").replace(",", ";"))
    assert len(run(neutral_ids=str(moved)).unchanged) == 5


def test_a_patient_has_one_pseudonym_in_every_dataset(lake, run, ward, key, tmp_path):
    run(neutral_ids=str(key))
    write_video(tmp_path / "e/revision.mp4", 10, first=400)
    (tmp_path / "e/videos.csv").write_text("file,hospital number\nrevision,04471902\n")
    ingest(lake, Location.of(tmp_path / "e"), None, IngestSettings(neutral_ids=str(key)))
    assert [video.patient for video in lake.videos()].count(lake.videos("e")[0].patient) == 3


def test_a_file_name_that_a_recorder_uses_again_replaces_nobody(lake, run, key, tmp_path):
    for first, mrn in ((0, 1111111), (100, 2222222)):
        write_video(tmp_path / "d/case.mp4", 10 + first // 50, first=first)
        (tmp_path / "d/videos.csv").write_text(f"file,mrn\ncase,{mrn}\n")
        assert len(run(neutral_ids=str(key)).added) == 1
    assert len(lake.frames("d")) == 2


def test_two_ingests_at_once_give_the_same_ids(lake, run, ward, key):
    with ThreadPoolExecutor(2) as pool:
        reports = list(pool.map(lambda _: run(neutral_ids=str(key)), range(2)))
    assert all(report.ok for report in reports) and len(lake.videos(status=None)) == len(ids_in(key)) == 4


def test_a_key_is_never_put_where_it_does_harm(lake, run, ward, key, tmp_path):
    for place, why in ((lake.root / "key.csv", "outside the lake"), (ward / "videos.csv", "is not a key")):
        with pytest.raises(UsageError, match=why):
            run(neutral_ids=str(place))
    shutil.copytree(ward, tmp_path / "Müller Ottilie")
    with pytest.raises(UsageError, match="may be a patient's"):
        ingest(lake, Location.of(tmp_path / "Müller Ottilie"), None, IngestSettings(neutral_ids=str(key)))
    assert not lake.root.walk()
    assert run(neutral_ids=str(ward / "key.csv")).ok and not run().warnings


def test_without_a_key_the_columns_stay_out_unless_they_are_named(lake, run, ward):
    write_sheet(ward, ["File", "MRN", "Date of birth", "BMI"])
    report = run()
    assert holding(lake, "4471902", "1961-03-04") == []
    assert len({video.patient for video in lake.videos()}) == 3
    assert any("File names will be stored" in notice for notice in report.notices)
    assert not any("File names" in notice for notice in run(keep_columns=["mrn"]).notices)
    assert not run().updated
    assert lake.videos()[0].metadata == {"bmi": "24", "mrn": "4471902"}


@pytest.mark.parametrize("title", ["case_id", "anon_id", "Study No", "Research ID"])
def test_a_study_id_is_taken_also_for_one_file(lake, run, source, title):
    (source / "videos.csv").write_text(f"file,{title},site\na,S1,Bern\nb,S2,Basel\nc,S3,Bern\n")
    report = run(source / "b.mp4")
    assert (report.added, report.warnings, report.notices) == (["S2"], [], [])
    assert [(video.source, video.metadata) for video in lake.videos()] == [(None, {"site": "Basel"})]


def test_another_id_is_not_passed_over_in_silence(lake, source):
    (source / "videos.csv").write_text(
        "file,trial_code,Patient\na,T-1,Ann Ames\nb,T-2,Bo Bell\nc,T-3,Ann Ames\n"
    )
    said = CliRunner().invoke(app, ["ingest", str(source), "--lake", lake.root.uri, "--json"]).stdout
    assert "Not taken as the videos' ids: trial_code" in said and "--neutral-ids KEY.csv" in said
    a, b, c = (video.patient for video in lake.videos())
    assert a == c != b and holding(lake, "Ann Ames") == []
    edit(source / "videos.csv", "trial_code", "id")
    edit(source / "videos.csv", "T-3", "20240017")
    report = ingest(lake, Location.of(source), None, IngestSettings())
    assert report.added == ["20240017", "T-1", "T-2"] and "hospital's numbers" in str(report.notices)


@pytest.mark.parametrize(
    ("title", "cells", "is_personal"),
    [
        *((title, ["x"], True) for title in ("PatientName", "Nachname", "D.O.B.", "Geburtsdatum", "NHS no")),
        *(
            (title, ["x"], True)
            for title in ("zip_code", "Next of kin", "SSN", "Fallnummer", "admission date")
        ),
        ("info", ["", "seen 04.03.2024"], True),
        ("a", ["DOE^JANE", "ROE^JO"], True),
        ("frames", ["104233"], False),
        ("procedure_name", ["Lap Chole", "Sleeve Gastrectomy"], False),
        ("surgeon_id", ["S1", "S2"], False),
        ("difficulty", ["Very Hard", "Very Hard", "Easy"], False),
        *((title, ["61", "24.512345678"], False) for title in ("age", "bmi", "ASA", "blood loss")),
    ],
)
def test_which_columns_are_personal(title, cells, is_personal):
    assert bool(kind_of_column(title, cells)) == is_personal


def test_later_labels_may_name_the_file_or_the_sheets_id(lake, run, source, key, tmp_path):
    (source / "videos.csv").write_text("file,case_id\na,S1\nb,S2\nc,S3\n")
    run(neutral_ids=str(key))
    (later := tmp_path / "later.csv").write_text(HEADER + "a.mp4,0,2,Close\nS2,0,2,Close\n")
    (tags := tmp_path / "tags.csv").write_text("video,time,Hook\nc,0,1\nc,1,0\n")
    ids = ids_in(key)
    assert import_labels(lake, later, "d").changed.keys() == {ids["S1"], ids["S2"]}
    assert import_labels(lake, tags, "d").tags_changed == 2
    logged = lake.sql("SELECT video_id FROM accesses WHERE action = 'labelled'")["video_id"].to_pylist()
    assert sorted(logged) == sorted(ids.values())
