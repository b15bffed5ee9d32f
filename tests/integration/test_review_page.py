"""The review page and the report, in real Chromium."""

import re

import pytest
from playwright.sync_api import expect

from surglake.lake.tokens import create_token
from surglake.reporting.report import read_stills, save_report
from surglake.scoring import score_model
from tests.browser import press, watched_page
from tests.local_server import local_server
from tests.scored_lake import HOSTILE, PHASES, add_model, add_videos, switching_at

expect.set_options(timeout=30_000)
LABELS = "select start_s, end_s, phase, origin from phase_labels where video_id = ? order by start_s"


@pytest.fixture
def url(lake):
    with local_server(lake) as address:
        yield address


@pytest.fixture
def page(browser, url, lake):
    add_videos(lake, {"calm": "test", HOSTILE: "test"})
    answers = {"calm": switching_at(20, 40), HOSTILE: switching_at(26, 44)}
    add_model(lake, "m", answers, confidence={"calm": 0.9, HOSTILE: 0.6})
    with watched_page(browser, url, refusals=[409]) as opened:
        opened.goto(url)
        yield opened


def open_surgery(page):
    page.get_by_role("heading", name=HOSTILE).click()
    expect(page.locator(".viewer")).to_have_attribute("data-frame", "0")


def point_at(page, time_s):
    box = page.locator(".labels").bounding_box()
    return box["x"] + box["width"] * (time_s + 0.5) / 60, box["y"] + box["height"] / 2


def expect_frame(page, index):
    expect(page.locator(".viewer")).to_have_attribute("data-frame", str(index))
    grey = page.locator(".frame").evaluate(
        "canvas => canvas.getContext('2d').getImageData(9, 9, 1, 1).data[0]"
    )
    assert grey == pytest.approx(4 * index, abs=1)


def save_as(page, author):
    page.get_by_label("Your name").fill(author)
    press(page, "Save")


def labels(lake):
    return [tuple(row.values()) for row in lake.sql(LABELS, [HOSTILE]).to_pylist()]


def test_open_scrub_explain_correct_save_reload_and_query(page, lake):
    open_surgery(page)
    page.mouse.click(*point_at(page, 33))
    expect_frame(page, 33)
    press(page, "Why?")
    expect(page.locator(".why")).to_contain_text(f"Why {HOSTILE} at 0:33?{HOSTILE}60%")

    press(page, "Correct")
    page.mouse.move(*point_at(page, 19.5))
    page.mouse.down()
    page.mouse.move(*point_at(page, 25), steps=4)
    page.mouse.up()
    page.mouse.click(*point_at(page, 50))
    press(page, "Split")
    page.get_by_label("Phase").select_option(label="Open")
    page.keyboard.press("Tab")
    for key in ("2", "Control+z"):
        page.keyboard.press(key)
    save_as(page, "Dr. Ann")
    expect(page.get_by_text("Saved as version 2")).to_be_visible()

    expect(page).to_have_url(re.compile("t=50"))
    page.reload()
    expect(page.get_by_text("Labels: version 2, Dr. Ann")).to_be_visible()
    expect_frame(page, 50)
    expect(page.locator(".labels .piece")).to_have_text([*PHASES, "Open"])
    assert [row[:3] for row in labels(lake)] == [
        (0, 25, "Open"),
        (25, 40, HOSTILE),
        (40, 50, "=1+1"),
        (50, 60, "Open"),
    ]


def test_keys_step_by_frame_boundary_and_disagreement_and_play(page):
    open_surgery(page)
    for key, index in (
        ("ArrowRight", 1),
        ("Shift+ArrowRight", 11),
        ("]", 20),
        (".", 40),
        (",", 20),
        ("[", 0),
    ):
        page.keyboard.press(key)
        expect_frame(page, index)
    page.get_by_label("Speed").select_option(index=3)
    press(page, "Play")
    expect_frame(page, 59)


def test_the_library_sorts_and_filters_and_compare_marks_a_surgery(page):
    names = page.locator(".video-row h3")
    expect(page.locator(".figure b")).to_have_text(["60%", "83.3%", "90%", "100.0%"])
    expect(names).to_have_text([HOSTILE, "calm"])
    page.get_by_label("Search").fill("CALM")
    expect(names).to_have_text(["calm"])
    names.click()
    page.get_by_role("link", name="Compare with the cohort").click()
    page.get_by_label("Group by").select_option(label="surgeon")
    expect(page.locator(".group")).to_have_text(["A", "B"] * 3)
    expect(page.locator(".marked").first).to_have_attribute("title", "calm: 0:20")
    expect(page.get_by_role("row", name="Accuracy")).to_contain_text("91.783.3 to 100.0")


def test_an_empty_lake_says_what_to_do(browser, url):
    with watched_page(browser, url) as page:
        for view, command in {
            "library": "ingest",
            "upload": "fit",
            "compare": "ingest",
            "live": "fit",
        }.items():
            page.goto(f"{url}/#/{view}")
            expect(page.locator("code")).to_contain_text(f"surglake {command}")


def test_the_page_asks_for_the_token_and_sends_it_with_every_request(browser, lake):
    add_videos(lake, {HOSTILE: "test"})
    with (
        local_server(lake, token="the right token") as url,
        watched_page(browser, url, refusals=[401]) as page,
    ):
        page.goto(url)
        for token in ("a wrong token", "the right token"):
            expect(page.get_by_label("Token")).to_have_value("")
            page.get_by_label("Token").fill(token)
            press(page, "Continue")
        open_surgery(page)
        page.reload()
        expect_frame(page, 0)
        assert "token" not in page.url


def test_the_page_shows_each_role_only_what_it_can_do(browser, lake):
    add_videos(lake, {HOSTILE: "test"})
    tokens = {role: create_token(lake, f"<b>{role}", role) for role in ("stream", "view", "label")}
    with local_server(lake) as url, watched_page(browser, url, refusals=[401]) as page:
        page.goto(url)
        for role, token in tokens.items():
            page.get_by_label("Token").fill(token)
            press(page, "Continue")
            expect(page.locator(".account")).to_contain_text(f"<b>{role} ({role})")
            if role == "stream":
                expect(page.get_by_text("This token is for sending frames")).to_be_visible()
            elif role == "view":
                open_surgery(page)
                expect(page.get_by_role("button", name="History")).to_be_visible()
                expect(page.get_by_role("button", name="Correct")).to_be_hidden()
            else:
                press(page, "Correct")
                expect(page.get_by_role("button", name="Discard")).to_be_visible()
                expect(page.get_by_label("Your name")).to_be_hidden()
            press(page, "Sign out")


def test_the_report_is_one_file_that_shows_names_as_text(browser, lake):
    add_videos(lake, {HOSTILE: "test", "</script><!--": "test"})
    add_model(lake, "m", dict.fromkeys([HOSTILE, "</script><!--"], switching_at(26, 40)))
    result = score_model(lake, "m")
    for stills, images in ((None, 0), (read_stills(lake, result), 16)):
        address = f"file://{save_report(lake, result, stills)}"
        with watched_page(browser, address) as page:
            page.goto(address)
            expect(page.locator(".surgery-block h3")).to_have_text(["</script><!--", HOSTILE])
            expect(page.locator(".confusion tbody th .phase")).to_have_text(PHASES)
            expect(page.locator("img")).to_have_count(images)
