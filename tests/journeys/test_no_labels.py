"""The tutorial's last part: from unlabelled videos to a served model, with the page and `fit` alone."""

import csv
import shlex
import shutil
from collections import defaultdict

import httpx
import pytest
from playwright.sync_api import expect

from surglake import Lake
from surglake.phantom import write_phantom
from surglake.phantom.procedure import INSTRUMENTS, PHASE_TOOLS, PHASES
from tests.browser import chromium, press, watched_page
from tests.labeller import Labeller
from tests.manual import ROOT
from tests.served import jpegs_of, open_stream, over_http, wait_for
from tests.server_process import serve_command

FIT = "surglake fit fresh --name mine --lake fresh-lake"

expect.set_options(timeout=120_000)


@pytest.mark.acceptance
def test_unlabelled_videos_become_a_served_model(surglake, tmp_path):
    assert FIT in (ROOT / "docs/tutorial.md").read_text()
    phantom, timelines = write_phantom(tmp_path / "phantom", 4, mask_every_s=None), defaultdict(list)
    shutil.copytree(phantom / "videos", tmp_path / "fresh")
    for video, start_s, end_s, phase in list(csv.reader((phantom / "labels.csv").read_text().splitlines()))[
        1:
    ]:
        timelines[video].append((float(start_s), float(end_s), phase))

    def phase_at(video, time_s):
        return next(phase for _, end_s, phase in timelines[video] if time_s < end_s)

    assert "Label" in surglake(*shlex.split(FIT)[1:], exit_code=1).stderr
    lake = Lake(tmp_path / "fresh-lake")
    with serve_command(lake) as server, chromium() as browser:
        with watched_page(browser, server.url, base_url=server.url) as page:
            page.set_default_timeout(120_000)
            page.goto("/")
            person = Labeller(page, PHASES, INSTRUMENTS, timelines, lambda *at: [PHASE_TOOLS[phase_at(*at)]])
            person.name_everything()
            person.open("Phases")
            press(page, "Set aside a video at random")
            expect(page.get_by_role("link", name="Open", exact=True)).to_be_visible()
            person.label_the_test_video()
            for _ in range(3):
                person.mark_the_next_video()
            person.tag(30)
            person.open("Phases")
            expect(page.get_by_text("30 tagged frames, and phases in 3 of 3 videos")).to_be_visible()

        print(surglake(*shlex.split(FIT)[1:]).stdout)
        wait_for(lambda: httpx.get(f"{server.url}/v1/models", timeout=120).json(), 300)
        [test] = [video.video_id for video in lake.videos("fresh", "test")]
        answers = over_http(
            open_stream(server.url, "mine"), enumerate(jpegs_of(tmp_path / f"fresh/{test}.mp4"))
        )
        right = [answer["phase"] == phase_at(test, answer["time_s"]) for answer in answers]
        assert sum(right) / len(right) > 0.8
        [learnt] = httpx.get(f"{server.url}/review/api/learning-curve?dataset=fresh", timeout=120).json()
        assert learnt["scored_on"] == "test"
        assert learnt["accuracy"] == pytest.approx(sum(right) / len(right), abs=0.1)
    assert server.process.returncode == 0
