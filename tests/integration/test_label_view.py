"""Labelling from nothing in Chromium: names, tags, timestamps, playback, splits and annotators."""

import re

import pytest
from playwright.sync_api import expect
from sklearn.metrics import cohen_kappa_score

from surglake.ingestion import ingest
from surglake.storage import Location
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings
from tests.browser import press, watched_page
from tests.case_folder import splits
from tests.editing import stored
from tests.local_server import local_server
from tests.numbered_videos import write_video
from tests.scored_lake import HOSTILE
from tests.served import wait_for

expect.set_options(timeout=30_000)

NUMBER_ON_SCREEN = """() => {
    const canvas = document.querySelector(".frame");
    if (!canvas.width || document.querySelector(".viewer[aria-busy=true]")) return null;
    const bit = (place) => canvas.getContext("2d").getImageData(8 * place + 4, 16, 1, 1).data[1] > 127;
    return [...Array(16).keys()].reduce((sum, place) => sum + (bit(place) << place), 0);
}"""


@pytest.fixture
def page(browser, lake, tmp_path):
    """At a lake of two unlabelled videos of 6 s at 10 fps, whose frames show their numbers."""
    for seed, name in enumerate("ab"):
        write_video(tmp_path / f"d/{name}.mp4", 60, 10, seed=seed)
    ingest(lake, Location.of(tmp_path / "d"), "d", IngestSettings())
    with local_server(lake) as url, watched_page(browser, url, refusals=[0, 404], base_url=url) as page:
        page.goto("/")
        page.get_by_label("Show hidden areas").check()
        yield page


def keys(page, *names):
    page.evaluate("document.activeElement.blur()")
    for name in names:
        page.keyboard.press(name)


def shows(page, number):
    page.wait_for_function(f"() => ({NUMBER_ON_SCREEN})() === {number}")


def next_moment(page, seen):
    viewer = page.locator(".viewer[aria-busy=false]")
    expect(viewer).to_be_visible()
    video, time_s = viewer.get_attribute("data-moment").split()
    seen.append((video, float(time_s)))
    shows(page, round(10 * float(time_s)))
    return seen[-1]


def tagged(lake):
    found = {}
    for video, tags in lake.tags.read("d").items():
        for time_s, tool, present in tags:
            found.setdefault((video, time_s), set()).update([tool] if present else [])
    return found


def test_tools_are_named_and_tagged_by_keyboard_and_no_answer_is_lost(page, lake, monkeypatch):
    monkeypatch.setattr("surglake.suggestions.pictures.SurgeryCheck.passes", lambda *_: True)
    guess = {
        "model": "m@1",
        "scores": {"Hook": 0.9, HOSTILE: 0.3},
        "patches": {"Hook": [[0.1, 0.5, 0.2, 0.7]]},
    }
    page.route("**/api/guess?*", lambda route: route.fulfill(json=guess))
    page.goto("/#/label?task=tools")
    page.get_by_label("New tools").fill(f"Hook\n\n {HOSTILE}\n")
    press(page, "Add tools")
    page.get_by_label("Your name").fill("Ann")
    seen = []
    accepted = next_moment(page, seen)
    expect(page.locator(".patch rect")).to_have_count(1)
    keys(page, "Enter")
    wait_for(lambda: page.wait_for_timeout(20) or tagged(lake))

    page.route("**/api/tags?*", lambda route: route.abort())
    changed = next_moment(page, seen)
    keys(page, "1", "2", "Enter")
    next_moment(page, seen)
    keys(page, "s")
    undone = next_moment(page, seen)
    keys(page, "Enter", "z")
    assert next_moment(page, []) == undone and len(set(seen)) == 4
    expect(page.get_by_role("alert")).to_contain_text("3 answers not saved yet")
    assert tagged(lake) == {accepted: {"Hook"}}

    page.once("dialog", lambda dialog: dialog.accept())
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("3 answers not saved yet")
    page.unroute("**/api/tags?*")
    expect(page.get_by_role("alert")).to_have_count(0)
    # The notice goes with the first answer that gets through.
    wait_for(lambda: page.evaluate("!JSON.parse(sessionStorage['surglake-outbox']).waiting.length"))
    assert tagged(lake) == {accepted: {"Hook"}, changed: {HOSTILE}}

    page.goto(f"/#/surgery?dataset=d&video={changed[0]}")
    expect(page.locator(".tool-lanes .lane").nth(1).locator(".tag.present")).to_have_count(1)


def test_a_boundary_and_a_timestamp_go_between_samples(page, lake, tmp_path):
    page.goto("/#/label")
    page.get_by_label("New phases").fill("Open\nClose")
    press(page, "Add phases")
    expect(page.locator(".names li")).to_have_count(2)
    page.goto("/#/surgery?dataset=d&video=a&mark=1")
    page.locator(".marker").get_by_label("Your name").fill("Ann")
    keys(page, "ArrowRight", "1", "ArrowRight", "2", "Delete", "ArrowRight", "f", "f", "f", "d")
    shows(page, 32)
    keys(page, "2")
    press(page, "Correct")
    keys(page, "s", "2", "d", "1")
    shows(page, 31)
    press(page, "Save")
    expect(page.get_by_text("Saved as version 1")).to_be_visible()
    assert stored(lake) == [(0, 3.2, "Open"), (3.2, 6, "Close")]
    assert [i[1:3] for i in lake.labels.read("d")["a"].timestamps] == [(1, "Open"), (3.2, "Close")]

    keys(page, "ArrowRight", "ArrowRight", " ")
    page.wait_for_function(f"() => ({NUMBER_ON_SCREEN})() % 10 > 0")
    shows(page, 59)
    expect(page.get_by_role("button", name="Play", exact=True)).to_be_visible()

    (tmp_path / "d/b.mp4").unlink()
    page.goto("/#/surgery?dataset=d&video=b&t=2.5")
    expect(page.get_by_text("Only this surgery's samples can be shown")).to_be_visible()
    shows(page, 20)


def test_two_people_label_blind_and_a_third_adjudicates(page, lake):
    lake.annotators.save("d", "a", [Interval(0, 2, "Open"), Interval(2, 6, "Close")], "Bob", 0)
    page.goto("/#/label?task=annotators")
    page.get_by_label("Your name").fill("Ann")
    page.get_by_role("link", name="Label blind").first.click()
    press(page, "Label")
    expect(page.locator(".piece")).to_have_count(0)
    keys(page, "1", "ArrowRight", "ArrowRight", "ArrowRight", "s", "2")
    press(page, "Save")
    expect(page.get_by_text("These labels are your own")).to_be_visible()
    assert stored(lake) == []

    page.goto("/#/label?task=annotators")
    kappa = cohen_kappa_score(list("OOOCCC"), list("OOCCCC"))
    expect(page.get_by_role("row", name="Ann and Bob")).to_contain_text(re.compile(f"{kappa:.3f}.*1.0 s"))
    page.get_by_role("link", name="Adjudicate").click()
    press(page, "Correct")
    page.get_by_label("Start from").select_option(label="The majority")
    keys(page, ".", "2")
    page.locator(".editor").get_by_label("Your name").fill("Cy")
    press(page, "Save")
    expect(page.get_by_text("Saved as version 1")).to_be_visible()
    assert stored(lake, "start_s, end_s, phase, author") == [(0, 2, "Open", "Cy"), (2, 6, "Close", "Cy")]

    page.get_by_label("In split").select_option("test")
    wait_for(lambda: page.wait_for_timeout(20) or splits(lake) == {"a": "test", "b": None})
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_label("In split").select_option("train")
    expect(page.get_by_label("In split")).to_have_value("test")
