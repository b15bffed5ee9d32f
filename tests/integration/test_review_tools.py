"""The tools that a model spots, on the Surgery and Live views in Chromium."""

from playwright.sync_api import expect

from tests.browser import watched_page
from tests.local_server import local_server
from tests.served import copy_of, jpegs_of, open_stream, over_http
from tests.spotting_lake import forget_tools

expect.set_options(timeout=60_000)


def test_the_page_shows_the_tools_of_the_table_and_of_a_stream(
    browser, spotting_lake, phantom_folder, tmp_path
):
    lake = copy_of(spotting_lake, tmp_path)
    forget_tools(lake, "eye01")
    seen = "FROM predicted_tools WHERE video_id = 'eye05' AND score > 0.5"
    time_s, names = (
        lake.sql(f"SELECT time_s, list(tool) {seen} GROUP BY 1 ORDER BY 1").to_pylist()[-1].values()
    )
    [appearances] = lake.sql("SELECT sum(appearances)::INT FROM tool_usage WHERE video_id = 'eye05'")[
        0
    ].to_pylist()
    with local_server(lake, models=["on-spots"]) as url, watched_page(browser, url, base_url=url) as page:
        reading = page.locator(".reading.tools span")
        page.goto(f"/#/surgery?dataset=phantom&video=eye05&model=on-spots&t={time_s:g}")
        expect(page.locator(".tool-lanes .predicted .piece")).to_have_count(appearances)
        assert set(reading.inner_text().split(", ")) == set(names)

        page.goto("/#/surgery?dataset=phantom&video=eye01&model=on-spots")
        expect(page.get_by_text("stored without tools")).to_be_visible()

        jpeg = jpegs_of(phantom_folder / "videos/eye05.mp4")[int(time_s)]
        [answer] = over_http(open_stream(url, "on-spots"), [(0, jpeg)])
        page.goto("/#/live")
        expect(reading).to_contain_text(max(answer["tools"], key=answer["tools"].get))
