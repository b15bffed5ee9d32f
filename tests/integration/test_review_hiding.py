"""The switch that shows what is hidden, in real Chromium."""

from playwright.sync_api import expect

from surglake_schemas.records import Interval, Labels
from tests.browser import watched_page
from tests.local_server import local_server
from tests.scored_lake import TRUTH, add_videos

GREY = "document.querySelector('.frame').getContext('2d').getImageData(9, 9, 1, 1).data[0]"


def test_a_frame_from_outside_the_body_is_black_until_the_user_asks(browser, lake):
    add_videos(lake, {"a": "test"})
    lake.labels.ingest("d", {"a": Labels(TRUTH, out_of_body=(Interval(20, 30),))})
    with local_server(lake) as url, watched_page(browser, url) as page:
        page.goto(f"{url}/#/surgery?dataset=d&video=a&t=25")
        expect(page.locator(".viewer")).to_contain_text("Hidden, since", timeout=60_000)
        assert page.evaluate(GREY) == 0
        page.get_by_label("Show hidden areas").check()
        expect(page.locator(".viewer")).not_to_contain_text("Hidden, since", timeout=60_000)
        assert abs(page.evaluate(GREY) - 100) <= 1
        page.reload()
        expect(page.locator(".viewer")).to_contain_text("Hidden, since", timeout=60_000)
