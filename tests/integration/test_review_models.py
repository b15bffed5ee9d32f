"""The review page and `evaluate` with trained models: explanations, uploads, live streams and retraining."""

import csv
import json
import re
import shlex
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from surglake.inference.explaining import explain_stored
from surglake.training.plan import Request, make_plan
from surglake_cli.app import app
from tests.browser import chromium, press, watched_page
from tests.local_server import local_server
from tests.served import copy_of, jpegs_of, open_stream, over_http, predicted

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def lake(phantom_lake, tmp_path_factory):
    return copy_of(phantom_lake, tmp_path_factory.mktemp("review"))


@pytest.fixture(scope="module")
def served(lake):
    with chromium() as browser, local_server(lake) as url:
        yield browser, url


@pytest.fixture
def page(served):
    browser, url = served
    with watched_page(browser, url, refusals=[404, 422], base_url=url) as opened:
        yield opened


@pytest.fixture
def video(phantom_folder):
    return phantom_folder / "videos/eye05.mp4"


def test_masks_graphs_and_a_graph_models_explanation_are_drawn(page, lake):
    weightiest = explain_stored(lake, lake.models.get("graph"), "phantom", "eye05", 12).nodes[0]
    present = lake.sql(
        "select class_name from graph_nodes where video_id = 'eye05' and time_s = 12 order by class_id"
    )
    page.goto("/#/surgery?dataset=phantom&video=eye05&model=graph@1&t=12")
    for overlay in ("Masks", "Scene graph"):
        page.get_by_label(overlay).check()
    expect(page.locator(".graph text")).to_have_text(present["class_name"].to_pylist())
    expect(page.locator(".mask")).not_to_have_attribute("width", "0")
    press(page, "Why?")
    expect(page.locator(".why")).to_contain_text(f"Most telling: {weightiest.class_name}")
    weighed = page.locator(".graph").inner_html()
    assert len(set(page.locator(".graph circle").evaluate_all("all => all.map(c => c.r.baseVal.value)"))) > 1
    for overlay in ("Scene graph", "Masks"):
        page.get_by_label(overlay).uncheck()
    expect(page.locator(".mask")).to_have_attribute("width", "0")
    assert page.locator(".graph").inner_html() == weighed
    page.keyboard.press("ArrowRight")
    expect(page.locator(".importance")).to_have_count(0)


def test_an_upload_gives_the_timeline_that_predict_gives(page, phantom_lake, video):
    timeline = predicted(phantom_lake, "phases", video)
    page.goto("/#/upload")
    page.get_by_label("Model").select_option(label="phases@1")
    page.get_by_label("Video").set_input_files(
        {"name": "notes.mp4", "mimeType": "video/mp4", "buffer": b"no video"}
    )
    expect(page.get_by_role("alert")).to_contain_text("video")
    page.get_by_label("Video").set_input_files(video)
    expect(page.get_by_text("Finished.")).to_be_visible()
    page.reload()
    expect(page.locator(".piece")).to_have_text([segment.name for segment in timeline.segments()])
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert [
        row["phase"] for row in csv.DictReader(download.value.path().read_text().splitlines())
    ] == timeline.names


def test_a_live_stream_is_followed_until_it_stalls_and_ends(page, served, video):
    page.clock.install()
    page.goto("/#/live")
    expect(page.get_by_text("No stream is running")).to_be_visible()
    stream, frames = open_stream(served[1], "graph"), list(enumerate(jpegs_of(video)))
    expect(page.get_by_text("Waiting for the first frame")).to_be_visible()
    page.route("**/frame", lambda route: route.fulfill(status=404))
    over_http(stream, frames[:1])
    expect(page.get_by_text("That did not work")).to_be_visible()
    page.unroute("**/frame")
    expect(page.locator(".frame")).to_have_attribute("width", "256")  # The lost picture is asked for again.
    for first, stop in ((1, 4), (4, 21)):
        answer = over_http(stream, frames[first:stop])[-1]
        expect(page.locator(".reading")).to_contain_text(f"at 0:{stop - 1:02}")
        expect(page.locator(".reading .phase")).to_have_text(answer["phase"])
    page.clock.fast_forward(10_000)
    expect(page.get_by_role("alert")).to_contain_text("No new frame")
    httpx.delete(stream)
    expect(page.get_by_text("That stream has ended")).to_be_visible()
    expect(page.locator(".reading")).to_be_hidden()


def test_a_correction_makes_the_next_fit_train_again(served, lake):
    def recipe():
        return make_plan(lake, Request("tcn", "phantom", "phases", "tiny")).manifest.fingerprint

    before, key = recipe(), {"dataset": "phantom", "video": lake.videos("phantom", "train")[0].video_id}
    body = {"author": "Ann", "base_version": 1, "segments": [[0, 30, "Incision", "person"]]}
    httpx.put(f"{served[1]}/review/api/labels", params=key, json=body).raise_for_status()
    assert recipe() != before


def test_evaluate_compares_models_and_its_exports_score_the_same(lake, phantom_folder, tmp_path):
    def evaluate(words):
        outcome = CliRunner().invoke(app, shlex.split(f"evaluate {words} --json"), catch_exceptions=False)
        return json.loads(outcome.stdout)

    result = evaluate(f"phases graph --lake {lake.root} --export {tmp_path}")
    [by_sql] = lake.sql(
        """select avg((p.phase = l.phase)::int) accuracy
        from predictions p join phase_labels l using (video_id)
        where model = 'phases@1' and video_id = ? and time_s >= start_s and time_s < end_s""",
        result["videos"][:1],
    ).to_pylist()
    assert result["per_video"][result["videos"][0]]["accuracy"] == pytest.approx(by_sql["accuracy"])
    assert Path(result["report"]).is_file() and result["models"][1]["curves"]
    again = evaluate(f"--predictions {tmp_path}/phases@1 --truth {phantom_folder} --predictions-fps 5")
    of_phases = {
        name: value for name, value in result["summary"].items() if not re.match("remaining|clock", name)
    }
    assert again["summary"] == pytest.approx(of_phases | {"ece": None})
    assert evaluate(f"graph-segmenter --lake {lake.root}")["summary"]["miou_anatomy"] > 0.5
