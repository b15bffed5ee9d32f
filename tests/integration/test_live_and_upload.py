"""The Live and Upload views in Chromium, through silences, outages and reloads."""

import re
import threading
import time

import httpx
import pytest
from playwright.sync_api import expect

from surglake.lake.layout import ANALYSES
from tests.browser import watched_page
from tests.local_server import local_server
from tests.served import copy_of, cut_off, jpegs_of, open_stream, over_http, wait_for

expect.set_options(timeout=60_000)


@pytest.fixture
def lake(phantom_lake, tmp_path):
    return copy_of(phantom_lake, tmp_path)


@pytest.fixture
def may_analyse():
    (event := threading.Event()).set()
    return event


@pytest.fixture
def url(lake, may_analyse):
    with local_server(
        lake, before_call=lambda _, job, *__: job == "analyse" and may_analyse.wait(60)
    ) as found:
        yield found
        may_analyse.set()


@pytest.fixture
def page(browser, url):
    with watched_page(browser, url, refusals=[404, 502], base_url=url) as opened:
        yield opened


@pytest.fixture
def video(phantom_folder):
    return phantom_folder / "videos/eye05.mp4"


def set_clock(monkeypatch, now):
    """The server's, which then stands still."""
    monkeypatch.setattr(time, "time", lambda: now)


def lose_server(page):
    page.route("**/v1/**", lambda route: route.fulfill(status=502))


def choose_file(page, video, name):
    page.get_by_label("Video").set_input_files(
        {"name": name, "mimeType": "video/mp4", "buffer": video.read_bytes()}
    )


def test_every_room_shows_its_true_age_and_the_chosen_one_is_in_the_address(page, url, video, monkeypatch):
    frames, name = list(enumerate(jpegs_of(video))), "<b>OR 2</b> & more"
    dead_phase = over_http(open_stream(url, "phases", room=name), frames[:3])[-1]["phase"]
    set_clock(monkeypatch, time.time() + 600)
    running = open_stream(url, "phases", record_as="Hybrid")
    phase = over_http(running, frames[:30])[-1]["phase"]
    page.goto("/#/live?room=Hybrid")
    dead, alive = (page.locator(".room", has_text=text) for text in (name, "Hybrid"))
    expect(dead).to_contain_text(re.compile(f"{dead_phase}.*Silent for 10 min"))
    expect(alive).to_contain_text(re.compile(rf"{phase}.*\d s ago"))
    for room in (dead, alive):
        expect(room.locator("canvas")).to_have_attribute("width", "256")
    expect(page.locator(".reading .phase")).to_have_text(phase)
    expect(page.get_by_role("alert")).to_have_count(0)

    dead.click()
    page.reload()
    expect(page.get_by_role("alert")).to_have_text("No new frame for 10 min.")
    expect(page.locator(".chosen-room h2").first).to_have_text(name)

    alive.click()
    httpx.delete(running)
    expect(page.get_by_text("Hybrid is not streaming")).to_be_visible()
    over_http(open_stream(url, "graph", room="Hybrid"), frames[:1])
    expect(page.locator(".reading")).to_contain_text("graph@1 at 0:00")


@pytest.mark.acceptance
def test_rooms_grow_old_while_the_server_is_lost_and_recover_with_it(page, url, video, monkeypatch):
    stream, jpeg = open_stream(url, "phases", room="OR 1"), jpegs_of(video)[0]
    over_http(stream, [(0, jpeg)])
    set_clock(monkeypatch, time.time())
    page.clock.install()
    page.goto("/#/live")
    expect(page.locator(".room")).to_contain_text("s ago")
    lose_server(page)
    expect(page.get_by_text("being tried again")).to_be_visible()
    page.clock.fast_forward(180_000)
    expect(page.locator(".room")).to_contain_text("Silent for 3 min")
    page.unroute_all()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_phase_that_is_held_against_a_more_probable_one_says_so(page, url, video):
    jpegs, stream = jpegs_of(video), open_stream(url, "phases")
    over_http(stream, [(0, jpegs[0])])
    page.goto("/#/live")
    expect(page.locator(".reading")).to_be_visible()
    expect(page.get_by_text("Held")).to_have_count(0)
    # Frames that jump about make the model doubt.
    answers = (over_http(stream, [(t, jpegs[23 * t % len(jpegs)])])[0] for t in range(1, 200))
    held = next(a for a in answers if a["confidence"] < max(a["probabilities"].values()))
    likeliest = max(held["probabilities"], key=held["probabilities"].get)
    expect(page.get_by_text(f"Held: {likeliest} is more probable")).to_have_count(2)
    expect(page.locator(".reading .phase")).to_have_text(held["phase"])


def test_a_result_names_its_file_and_never_stands_in_for_a_failed_upload(page, video):
    result = page.locator(".result")
    page.goto("/#/upload")
    page.get_by_label("Model").select_option(label="graph@1")
    choose_file(page, video, "<i>first.mp4")
    expect(result).to_contain_text("Finished.")
    lose_server(page)
    choose_file(page, video, "second.mp4")
    expect(page.locator("li", has_text="second.mp4")).to_contain_text("Not uploaded")
    expect(result).to_be_empty()
    page.unroute_all()
    page.reload()
    page.get_by_role("button", name="<i>first.mp4").click()
    page.reload()
    expect(result).to_contain_text(re.compile(r"<i>first\.mp4.*Phases by graph@1.*Finished"))


def test_analyses_outlive_the_view_and_an_outage_and_can_be_cancelled_and_deleted(
    page, lake, video, may_analyse
):
    may_analyse.clear()
    held = []
    page.route("**/v1/analyses?*kept*", lambda route: held.append(route))
    page.goto("/#/upload")
    for name in ("cancelled.mp4", "kept.mp4"):
        choose_file(page, video, name)
    cancelled, kept = (page.locator("li", has_text=name) for name in ("cancelled.mp4", "kept.mp4"))
    expect(cancelled).to_contain_text("Waiting")
    expect(kept).to_contain_text("Uploading")
    page.get_by_role("link", name="Live").click()
    expect(page.get_by_text("No stream is running")).to_be_visible()
    held[0].continue_()
    page.get_by_role("link", name="Upload").click()
    expect(kept).to_have_text(re.compile("Waiting"))
    cancelled.get_by_role("button", name="Cancel", exact=True).click()
    expect(cancelled).to_have_count(0)
    lose_server(page)
    expect(page.get_by_text("being tried again")).to_be_visible()
    may_analyse.set()
    page.unroute_all()
    expect(kept).to_contain_text("Finished")
    kept.get_by_role("button", name="Delete").click()
    expect(kept).to_have_count(0)
    wait_for(lambda: not (lake.root / ANALYSES).walk())


def test_the_model_on_offer_follows_a_promotion(browser, lake, monkeypatch):
    monkeypatch.setattr("surglake_serving.service.FOLLOW_EVERY_S", 0.05)
    first = lake.models.get("phases")
    lake.models.register(first.manifest.model_copy(update={"fingerprint": "new"}), first.read_weights())
    with local_server(lake, models=["graph", "phases"]) as url, watched_page(browser, url) as page:
        page.goto(f"{url}/#/upload")
        page.get_by_label("Model").select_option(label="phases@1")
        lake.models.promote("phases@2")
        expect(page.locator("option:checked")).to_have_text("phases@2")


def test_a_cut_off_upload_is_not_called_finished(page, video, tmp_path):
    page.goto("/#/upload")
    page.get_by_label("Video").set_input_files(cut_off(video, tmp_path / "cut.mp4"))
    expect(page.get_by_text("where the file ends")).to_be_visible()
    expect(page.locator(".result")).to_contain_text(re.compile(r"cut\.mp4 holds only .* of the 64\.0 s"))
    expect(page.get_by_text("Finished")).to_have_count(0)
