"""Cases, the report, similar moments and a temporal model's Why?, in a browser."""

import shutil
from dataclasses import replace

from playwright.sync_api import expect

from surglake.inference.similar import Moments
from surglake.lake import Lake
from tests.browser import press, watched_page
from tests.cohort_lake import add_cohort, timeline
from tests.local_server import local_server
from tests.scored_lake import HOSTILE


def test_from_the_cohort_to_a_report(browser, lake):
    add_cohort(
        lake,
        {f"v{n}": timeline(20, 60 + n, 20) for n in range(11)} | {HOSTILE: timeline(20, 300, 20)},
        length=0,
    )
    lake.save_videos([replace(v, metadata={"surgeon": HOSTILE}) for v in lake.videos() if v.video_id == "v0"])
    with local_server(lake) as url, watched_page(browser, url) as page:
        page.goto(f"{url}/#/cases")
        expect(page.locator(".unusual-case")).to_have_count(1)
        expect(page.locator(".unusual-case")).to_contain_text("Work took 5 min, against a usual 1 min 6 s")
        page.get_by_label("Group by").select_option("surgeon")
        expect(page.locator(".cohort tbody tr").first).to_contain_text(f"Whole operation{HOSTILE}11:40")
        page.get_by_label("Group by").select_option("site")
        expect(page.locator(".notice")).to_contain_text("No video has a site")
        with page.expect_download() as download:
            press(page, "Report")
        assert download.value.suggested_filename == "report_img-src-x-onerror-alert-1.html"
        page.goto("about:blank")
        page.set_content(download.value.path().read_text())
        expect(page.locator("h1")).to_have_text(f"Case report: {HOSTILE}")


def test_why_and_similar_moments(browser, spotting_lake, tmp_path):
    lake = Lake(shutil.copytree(spotting_lake.root.path, tmp_path / "lake"))
    nearest = Moments(lake).like("phantom", "eye01", 30, "on-spots@1")[0]
    with local_server(lake) as url, watched_page(browser, url) as page:
        page.goto(f"{url}/#/surgery?dataset=phantom&video=eye01&model=on-spots&t=30&why=1")
        expect(page.locator(".evidence")).to_contain_text("The rest of the picture", timeout=30_000)
        press(page, "Similar moments")
        expect(page.locator(".similar .still")).to_have_count(4, timeout=30_000)
        page.locator(".similar .still").first.click()
        expect(page.locator("h1")).to_have_text(nearest.video_id)
        expect(page.locator(".viewer")).to_have_attribute("data-frame", str(nearest.frame_index))
