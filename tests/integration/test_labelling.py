"""Labelling on the page, end to end: on S3, through two servers, and as a lake's only source of labels."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.storage import Location
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings
from tests.browser import watched_page
from tests.editing import Editor, stored
from tests.local_server import local_server
from tests.scored_lake import add_videos

PHASES = ["Open", "Cut", "Close"]
TRUTH = (Interval(0, 20, "Open"), Interval(20, 40, "Cut"), Interval(40, 60, "Close"))


@pytest.fixture
def two_servers(request, tmp_path):
    """A lake, and two servers that share nothing else."""
    lake = Lake(request.getfixturevalue("s3_folder") if request.param == "s3" else tmp_path / "lake")
    add_videos(lake, {"a": "train"}, "d", PHASES, TRUTH)
    with local_server(Lake(lake.root)) as first, local_server(Lake(lake.root)) as second:
        yield lake, first, second


@pytest.mark.parametrize("two_servers", ["s3"], indirect=True)
def test_two_people_on_two_servers_and_s3_both_keep_their_work(browser, two_servers):
    lake, first, second = two_servers
    with watched_page(browser, first) as one, watched_page(browser, second, refusals=[409]) as other:
        ann, bob = Editor(one, first, "Ann"), Editor(other, second, "Bob")
        for person in (ann, bob):
            person.press("Correct")
        ann.move_boundary(25)
        bob.name_phase(50, "Rinse")
        ann.save("Saved as version 2")
        bob.save("Saved as version 3, merged with version 2 by Ann")
    assert stored(lake, "end_s, phase, author") == [
        (25, "Open", "Ann"),
        (40, "Cut", "Ann"),
        (60, "Rinse", "Bob"),
    ]
    assert [version.saved_by for version in lake.labels.history("d", "a")[1:]] == ["ingest", "Ann", "Bob"]


@pytest.mark.parametrize(
    "two_servers", ["disk", pytest.param("s3", marks=pytest.mark.acceptance)], indirect=True
)
def test_of_saves_that_race_on_two_servers_one_wins_each_version(two_servers):
    lake, *urls = two_servers

    def relabel(person):
        """Try until the save is taken. Each try names a phase of its own."""
        address = f"{urls[person % 2]}/review/api/labels?dataset=d&video=a"
        while True:
            seen = httpx.get(address, timeout=300).json()
            kept = [segment for segment in seen["segments"] if segment[3] == "person"]
            segments = [*kept, (person, person + 1, f"Step {person} {seen['version']}", "person")]
            body = {"author": f"P{person}", "base_version": seen["version"], "segments": segments}
            response = httpx.put(address, json=body, timeout=300)
            if response.status_code != 409:
                return response.raise_for_status().json()["version"]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(relabel, range(4))) == [2, 3, 4, 5]
    assert stored(lake, "start_s, author") == [(person, f"P{person}") for person in range(4)]
    assert [len(version.intervals) for version in lake.labels.history("d", "a")] == [0, 3, 1, 2, 3, 4]
    assert sorted(lake.dataset("d").phases) == sorted([*PHASES, *(name for (name,) in stored(lake, "phase"))])


@pytest.mark.acceptance
def test_fit_learns_from_a_lake_that_was_labelled_only_on_the_page(browser, lake, phantom_folder, tmp_path):
    videos = Location.of(shutil.copytree(phantom_folder / "videos", tmp_path / "d"))
    ingest(lake, videos, "d", IngestSettings())
    with local_server(lake) as url, watched_page(browser, url) as page:
        for video, names in (("eye01", ("Early", "Late")), ("eye02", ("early", "LATE"))):
            ann = Editor(page, url, "Ann", video=video)
            ann.press("Correct")
            ann.go_to(25)
            ann.press("Split")
            ann.name_phase(0, names[0])
            ann.name_phase(30, names[1])
            ann.save("Saved as version 1. The next fit learns from it.")

    options = ["--name=m", "--preset=tiny", "--set=backbone.size_px=64", f"--lake={lake.root}", "--json"]
    printed = subprocess.check_output([sys.executable, "-m", "surglake_cli", "fit", str(videos), *options])
    assert len(json.loads(printed)["ingest"]["unchanged"]) == 5
    manifest = lake.models.get("m").manifest
    assert (manifest.phases, len(manifest.trained_on)) == (["Early", "Late"], 2)
    agreement = lake.sql(
        "select avg((p.phase = l.phase)::int) as share from predictions p join phase_labels l "
        "on p.video_id = l.video_id and p.time_s >= l.start_s and p.time_s < l.end_s"
    )
    assert agreement["share"][0].as_py() > 0.8
    assert len(lake.sql("select distinct video_id from predictions")) == 5
