"""`erase --patient`: every dataset, recording and upload; the final search; the receipt; retention."""

import getpass
import json
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from typer.testing import CliRunner

from surglake.ingestion import ingest
from surglake.storage import Location
from surglake.upkeep.check import check
from surglake.upkeep.erasure import erase
from surglake.upkeep.patient import find_patient
from surglake.upkeep.subject import find_subject
from surglake_cli.app import app
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Video
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import ACCESS_LOG, RECEIPTS
from tests import case_folder
from tests.case_folder import edit
from tests.lake_contents import holding
from tests.local_server import local_server
from tests.numbered_videos import write_video
from tests.patients import leaks, write_sheet, write_ward
from tests.served import copy_of, jpegs_of, open_stream, over_http, wait_for

run, source = case_folder.run, case_folder.source


@pytest.fixture
def ward(tmp_path):
    return write_ward(tmp_path / "d")


def command(lake, *words):
    return CliRunner().invoke(app, ["erase", *words, "--yes", "--lake", lake.root.uri])


def recording(name, patient=None, age_days=0):
    when = datetime.now(UTC) - timedelta(age_days)
    return Video(
        "live", name, patient=patient, source="stream", content_hash=f"of {name[::-1]}", ingested_at=when
    )


def add_upload(lake, key, name):
    note = {"name": name, "content_hash": f"upload-{key}"}
    (lake.root / f"analyses/{key}/analysis.json").write_bytes(json.dumps(note).encode())


def test_a_patient_goes_from_everywhere_by_the_hospitals_number(lake, run, ward, tmp_path):
    key = str(tmp_path / "key.csv")
    run(neutral_ids=key)
    write_video(tmp_path / "e/revision.mp4", 10, first=400)
    (tmp_path / "e/videos.csv").write_text("file,mrn\nrevision,4471902\n")
    ingest(lake, Location.of(tmp_path / "e"), None, IngestSettings(neutral_ids=key))
    [pseudonym] = [video.patient for video in lake.videos("e")]
    theirs = [recording("or1", pseudonym), recording("or2-4471902"), recording("jane doe 4 March")]
    others = [recording("or3"), recording("or4-4471903"), recording("or5", "5582013")]
    lake.save_videos([*theirs, *others])
    add_upload(lake, "a", "Doe_Jane_left.mov")
    add_upload(lake, "b", "case.mov")

    reason = "Jane Doe (4471902, 1961-03-04) withdrew her consent"
    done = command(lake, "--patient", "4471902", "--reason", reason, "--out", str(tmp_path / "receipt.json"))
    assert done.exit_code == 0 and "found nothing left" in done.stdout, done.output
    assert leaks(lake, "Doe") == []
    outside = (key, ward / "videos.csv", tmp_path / "e/videos.csv", ward / "Doe_Jane_left.mp4")
    assert all(f"was not touched: {file}\n" in done.stdout for file in outside)
    assert holding(lake, pseudonym, "jane doe") == []
    assert [video.video_id for video in lake.videos("live")] == [video.video_id for video in others]
    assert (len(lake.videos("d")), lake.videos("e")) == (2, [])
    assert [file.location.parent.name for file in (lake.root / "analyses").walk()] == ["b"]
    [receipt] = lake.rows.read(RECEIPTS).to_pylist()
    counts = [receipt[name] for name in ("videos", "recordings", "uploads", "traces")]
    assert (counts, receipt["operator"]) == ([3, 3, 1, 0], getpass.getuser())
    assert receipt["reason"] == "[erased] ([erased], [erased]) withdrew her consent"
    assert json.loads((tmp_path / "receipt.json").read_text())["receipt"] == receipt["receipt"]
    assert lake.rows.read(ACCESS_LOG, action="erased")["item"].to_pylist() == [receipt["receipt"]] * 6

    again = command(lake, "--patient", "doe, jane")
    assert again.exit_code == 0 and f"erased on {receipt['erased_at']:%Y-%m-%d at %H:%M}" in again.stdout
    with pytest.raises(UsageError, match=f"has been erased, on .*receipt {receipt['receipt']}"):
        find_subject(lake, "or1")
    assert len(run().erased) == 2 and check(lake) == []
    write_video(ward / "again.mp4", 10, first=600)
    edit(ward / "videos.csv", "Doe_Jane_left", "again")
    assert "check their consent" in str(run().warnings)


def test_the_search_finds_what_the_erasure_cannot_take(lake, run, ward, tmp_path):
    run(neutral_ids=str(tmp_path / "key.csv"))
    (lake.root / "export.json").write_bytes(json.dumps({"who": "OTTILIE_MÜLLER"}).encode())
    (lake.root / "sizes.json").write_bytes(json.dumps({"size": 5582013}).encode())
    lake.save_videos([Video("other", "x", metadata={"referred by": "no. 5582013"})])
    done = command(lake, "--patient", "5582013", "--json")
    assert done.exit_code == 1
    assert [path.partition("/")[0] for path in json.loads(done.stdout)["traces"]] == ["export.json", "videos"]


def test_nobody_is_half_erased_for_want_of_a_key(lake, run, ward, tmp_path):
    run(neutral_ids=str(key := tmp_path / "key.csv"))
    lake.save_videos([Video("other", "x", patient="4471902")])
    moved = key.rename(tmp_path / "moved.csv")
    with pytest.raises(UsageError, match="The patients of d have pseudonyms"):
        find_patient(lake, "4471902")
    assert len(find_patient(lake, "4471902", keys=[Location.of(moved)]).videos) == 3
    assert len(find_patient(lake, lake.videos("d")[0].patient).videos) in (1, 2)
    with pytest.raises(UsageError, match="holds nothing of a patient"):
        find_patient(lake, "447190", keys=[Location.of(moved)])


def test_namesakes_are_not_taken_for_one_patient(lake, run, ward, tmp_path):
    edit(ward / "videos.csv", "Quill, Zebedee", "Doe, Jane")
    run(neutral_ids=str(tmp_path / "key.csv"))
    lake.save_videos([recording("Jane Doe")])
    with pytest.raises(UsageError, match="stands for several patients"):
        find_patient(lake, "Jane Doe")
    assert [dataset for dataset, _ in find_patient(lake, "4471902").videos] == ["d", "d"]


@pytest.mark.parametrize("columns", [["File", "MRN"], ["File", "Patient ID", "MRN"]])
def test_without_a_key_the_sheet_beside_the_files_serves(lake, run, ward, columns):
    write_sheet(ward, columns)
    run()
    done = erase(lake, find_patient(lake, "4471902"))
    assert (done.traces, holding(lake, "Doe_Jane", "HOSP-2091744"), len(lake.videos())) == ([], [], 2)
    assert find_patient(lake, "4471902").erased_before


def test_a_sheet_that_gave_the_ids_must_be_named(lake, run, source):
    (source / "videos.csv").write_text("file,id,mrn\na,S1,1111111\nb,S2,2222222\nc,S3,1111111\n")
    run()
    with pytest.raises(UsageError, match=r"that of their videos\.csv"):
        find_patient(lake, "1111111")
    found = find_patient(lake, "1111111", keys=[Location.of(source / "videos.csv")])
    assert found.videos == [("d", "S1"), ("d", "S3")]


def test_a_patient_id_that_is_stored_as_given(lake, run, source, monkeypatch):
    (source / "videos.csv").write_text("file,patient\na,P-01044\nb,P-01044\nc,P3\n")
    run()
    edit(source / "videos.csv", "b,P-01044", "b,P2")
    run()
    lake.save_videos([recording("a"), recording("room-3"), recording("p3 left")])
    assert find_patient(lake, "P3").videos == [("d", "c"), ("live", "p3 left")]

    def fail(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("surglake.upkeep.purge.Purge.delete_past", fail)
        erase(lake, find_patient(lake, "p1044"))
    assert erase(lake, find_patient(lake, "p1044")).traces == holding(lake, "P-01044") == []
    assert [video.video_id for video in lake.videos()] == ["b", "c", "p3 left", "room-3"]
    assert lake.rows.read(RECEIPTS).sort_by("erased_at")["traces"].to_pylist() == [None, 0]


def test_a_server_expires_old_recordings(lake):
    lake.save_videos([recording("last year", age_days=400), recording("last week", age_days=7)])
    with local_server(lake, keep_recordings_days=30) as url:
        httpx.get(f"{url}/v1/models")
        wait_for(lambda: lake.rows.read(RECEIPTS, traces=0).num_rows)
    assert [video.video_id for video in lake.videos()] == ["last week"] and holding(lake, "last year") == []
    assert "No recording" in command(lake, "--recordings-older-than", "8").stdout
    assert command(lake, "--recordings-older-than", "6").exit_code == 0 and not lake.videos()


def use_server(url, video, patient):
    """A finished recording, a running one and an upload, which only `patient` ties to anybody."""
    frames = list(enumerate(jpegs_of(video)[:3]))
    for name in ("finished", "running"):
        over_http(stream := open_stream(url, "phases", record_as=name, patient=patient), frames)
        assert name == "running" or httpx.delete(stream, timeout=60).is_success
    other_bytes = video.read_bytes() + b"\0"
    upload = httpx.post(
        f"{url}/v1/analyses", params={"model": "phases", "patient": patient}, content=other_bytes, timeout=60
    )
    wait_for(lambda: httpx.get(f"{url}/v1/analyses/{upload.json()['id']}").json()["status"] == "done")


def test_streams_and_uploads_can_name_their_patient(phantom_lake, phantom_folder, tmp_path):
    lake = copy_of(phantom_lake, tmp_path)
    with local_server(lake, models=["phases"]) as url:
        use_server(url, phantom_folder / "videos/eye05.mp4", "4471902")
        receipt = erase(lake, find_patient(lake, "4471902")).receipt
    assert (receipt.videos, receipt.recordings, receipt.uploads, receipt.models) == (0, 2, 1, [])
    assert holding(lake, "4471902") == []
