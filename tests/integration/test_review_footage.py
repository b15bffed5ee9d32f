"""Footage that is not surgery, on the Library, Surgery and Live views in Chromium."""

from playwright.sync_api import expect

from tests.browser import press, watched_page
from tests.local_server import local_server
from tests.served import jpegs_of, open_stream, over_http
from tests.theatre import BREAK_AT_S, LEAD_S, make_theatre_lake, write_recordings

expect.set_options(timeout=60_000)


def test_the_page_shows_where_there_is_no_surgery(browser, phantom_lake, phantom_folder, tmp_path):
    videos = write_recordings(phantom_folder, tmp_path / "videos")
    lake, held_s = make_theatre_lake(phantom_lake, videos, tmp_path), LEAD_S + BREAK_AT_S + 2
    with local_server(lake, models=["phases"]) as url, watched_page(browser, url, base_url=url) as page:
        page.goto("/#/library?dataset=theatre")
        expect(page.locator(".video-row").first).to_contain_text("No signal 100%")
        page.get_by_label("Sort").select_option("Least surgery")
        expect(page.locator(".video-row h3")).to_have_text(["dead", "recorded", "plain"])

        page.goto(f"/#/surgery?dataset=theatre&video=recorded&t={held_s}")
        expect(page.locator(".ribbon .footage.no_signal")).to_have_count(3)
        expect(page.locator(".confidence polyline")).to_have_count(2)
        expect(page.locator(".now")).to_contain_text("Held: no surgery on screen")
        press(page, "Why?")
        expect(page.locator(".why")).to_contain_text("gives no answer here")

        frames, stream = list(enumerate(jpegs_of(videos / "recorded.mkv"))), open_stream(url, "phases")
        over_http(stream, frames[:LEAD_S])
        page.goto("/#/live")
        panel = page.locator(".chosen-room aside")
        expect(panel).to_contain_text("No surgery yet")
        expect(page.locator(".room")).to_contain_text("No signal")
        phase = over_http(stream, frames[LEAD_S:held_s])[-1]["phase"]
        expect(panel).to_contain_text(f"{phase}No signalHeld: no surgery on screen")
        expect(panel.locator(".time-left")).to_contain_text("min left")
        expect(page.locator(".chosen-room .ribbon .footage")).to_have_count(2)
