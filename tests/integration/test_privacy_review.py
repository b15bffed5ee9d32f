"""One patient's way through a lake on a versioned bucket, judged by every object that the store still has."""

import csv
import json
import shutil

import httpx
import pytest
from typer.testing import CliRunner

from surglake.extraction.features import extract_features
from surglake.extraction.predictions import extract_predictions
from surglake.lake import Lake
from surglake.lake.layout import PATCHES
from surglake.lake.tokens import create_token
from surglake.phantom import write_phantom
from surglake.reporting.report import read_stills, save_report
from surglake.scoring import score_model
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake_cli.app import app
from surglake_schemas.records import video_key
from tests.case_folder import HEADER, edit
from tests.lake_contents import holding
from tests.local_server import local_server
from tests.patients import FILES, leaks, write_sheet
from tests.served import jpegs_of, wait_for
from tests.spotting_lake import SMALL

BUCKET, NUMBER, THEIR_FILE = "reviewed", "4471902", "Doe_Jane_left"


def write_named_phantom(folder):
    ward = write_phantom(folder, videos=4, duration_s=30, mask_every_s=None)
    splits = zip(FILES, ("train", "train", "val", "test"), strict=True)
    (ward / "splits.csv").write_text("video,split\n" + "".join(f"{file},{split}\n" for file, split in splits))
    for number, file in enumerate(FILES, 1):
        shutil.move(ward / f"videos/eye0{number}.mp4", ward / f"{file}.mp4")
        edit(ward / "labels.csv", f"eye0{number}", file)
    write_sheet(ward)
    return ward


def every_object(seaweed, folder):
    """As a lake on disk, with the versions that the store hides from a listing."""
    for page in seaweed.client.get_paginator("list_object_versions").paginate(Bucket=BUCKET):
        for found in page.get("Versions", ()):
            body = seaweed.client.get_object(Bucket=BUCKET, Key=found["Key"], VersionId=found["VersionId"])
            (path := folder / found["VersionId"] / found["Key"]).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(body["Body"].read())
    return Lake(folder)


def use_server(http, video, query, phase):
    """What a surgeon and a room do. Returns the address to which a recording is still being sent."""

    def ask(method, route, body=None, **more):
        answer = http.request(method, f"/review/api/{route}", params=query | more, json=body)
        assert answer.is_success, answer.text
        return answer

    assert ask("GET", "frame", frame_index=5).content and ask("GET", "playback", first=0).json()
    assert ask("GET", "similar", time_s=5).json() and ask("GET", "report").content
    ask("PUT", "tags", {"author": "-", "time_s": 7, "tools": {"Hook": True}})
    ask("PUT", "timestamps", {"author": "-", "time_s": 7, "phase": phase})
    ask("PUT", "own-labels", {"author": "-", "base_version": 0, "segments": [[0, 5, phase, "person"]]})
    for name in ("finished", "running"):
        opened = http.post("/v1/streams", json={"record_as": name, "patient": NUMBER})
        stream = f"/v1/streams/{opened.json()['id']}"
        for time_s, jpeg in enumerate(jpegs_of(video)[:3]):
            assert http.post(f"{stream}/frames", params={"time_s": time_s}, content=jpeg).is_success
        assert name == "running" or http.delete(stream).is_success
    upload = http.post("/v1/analyses", params={"name": video.name}, content=video.read_bytes() + b"\0")
    wait_for(lambda: http.get(f"/v1/analyses/{upload.json()['id']}").json()["status"] == "done")
    return f"{stream}/frames"


@pytest.mark.acceptance
def test_no_identifier_is_on_s3_after_ingest_nor_after_training_serving_and_erasing(
    seaweed, s3_folder, tmp_path
):
    seaweed.client.create_bucket(Bucket=BUCKET)
    seaweed.client.put_bucket_versioning(Bucket=BUCKET, VersioningConfiguration={"Status": "Enabled"})
    lake, key = Lake(f"s3://{BUCKET}/lake"), tmp_path / "key.csv"
    ward = write_named_phantom(tmp_path / "ward")

    def command(*words):
        done = CliRunner().invoke(app, [*map(str, words), "--json", "--lake", lake.root.uri])
        assert done.exit_code == 0, (done.output, done.exception)
        return json.loads(done.stdout)

    def trained(kind, name, preset, **overrides):
        return train(lake, make_plan(lake, Request(kind, "eyes", name, preset, {"epochs": 1, **overrides})))

    added = command("ingest", ward, "--dataset", "eyes", "--neutral-ids", key)["added"]
    phase, tags, own = lake.dataset().phases[0], tmp_path / "Doe tags.csv", tmp_path / f"{THEIR_FILE}.csv"
    tags.write_text("video,time,Hook\n" + "".join(f"{file},1,0\n{file},9,1\n" for file in FILES))
    own.write_text(f"{HEADER}{THEIR_FILE},0,30,{phase}\n")
    command("labels", "import", tags)
    command("labels", "import", own, "--annotator", "B")
    assert len(added) == 4 and leaks(every_object(seaweed, tmp_path / "ingested")) == []

    extract_features(
        lake, "eyes", trained("backbone", "phases-backbone", "default", **SMALL, spot_tools=True)
    )
    extract_predictions(lake, "eyes", trained("tcn", "phases", "tiny"), added)
    result = score_model(lake, "phases", split="all")
    save_report(lake, result, read_stills(lake, result))
    with key.open(encoding="utf-8-sig") as file:
        theirs = [row for row in csv.DictReader(file) if row["patient_number"] == NUMBER]
    left, right = ids = [row["video_id"] for row in theirs]
    jpeg, unredacted = (lake.frames("eyes")[video_id].take("jpeg", [5])[0] for video_id in ids)
    patches = [f"{PATCHES}/{video_key('eyes', video_id)}" for video_id in ids]
    assert all((lake.root / folder).walk() for folder in patches)

    headers = {"Authorization": f"Bearer {create_token(lake, 'Officer', 'admin')}"}
    with (
        local_server(lake, recordings=str(ward)) as url,
        httpx.Client(base_url=url, headers=headers, timeout=120) as http,
    ):
        frames = use_server(http, ward / f"{THEIR_FILE}.mp4", {"dataset": "eyes", "video": left}, phase)
        redacted = command("redact", right, "--only-given", "--rectangle", "0,0,100%,50%", "--yes")
        store = every_object(seaweed, tmp_path / "redacted")
        assert holding(store, (ward / f"{THEIR_FILE}.mp4").read_bytes()) == []
        assert leaks(store) and holding(store, jpeg) and holding(store, unredacted, patches[1]) == []
        receipt = command("erase", "--patient", NUMBER, "--reason", "Doe, Jane asked", "--yes")["receipt"]
        assert http.post(frames, params={"time_s": 3}, content=jpeg).is_success
    assert [receipt[count] for count in ("videos", "recordings", "uploads", "traces")] == [2, 2, 1, 0]
    assert sorted(receipt["models"]) == sorted(redacted["models"]) == ["phases-backbone@1", "phases@1"]
    store = every_object(seaweed, tmp_path / "erased")
    assert leaks(store) == holding(store, jpeg, theirs[0]["pseudonym"], *ids, *patches) == []
    assert len(lake.frames("eyes")) == len(lake.tags.read("eyes")) == 2
    seen = f"SELECT route FROM accesses WHERE who = 'Officer' AND video_key = '{video_key('eyes', left)}'"
    routes = {route.rpartition("/")[2] for route in lake.sql(seen)["route"].to_pylist()}
    assert routes == {"frame", "playback", "similar", "report", "tags", "timestamps", "own-labels"}
