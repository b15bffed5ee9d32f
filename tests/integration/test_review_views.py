"""The Library, Surgery and Compare views in Chromium: their figures, pictures and addresses."""

import re
from dataclasses import replace
from urllib.parse import parse_qsl

import numpy as np
import pytest
from playwright.sync_api import expect

from surglake.extraction.graphs import extract_graphs
from surglake.reporting.palette import COLOURS
from surglake_schemas.records import Interval
from surglake_schemas.tables import FRAMES
from tests.browser import nodes_off_their_regions, press, watched_page
from tests.local_server import local_server
from tests.scored_lake import add_masks, add_model, add_videos, switching_at
from tests.served import wait_for

expect.set_options(timeout=30_000)
PHASES = ["Open", "Cut", "Close"]
BETWEEN_SAMPLES = (Interval(0, 19.4, "Open"), Interval(19.4, 39.2, "Cut"), Interval(39.2, 60, "Close"))
SURGERY = "/#/surgery?dataset=d&video=a"
PHONE = {"width": 360, "height": 740}


@pytest.fixture
def page(browser, lake):
    """Video `a` is predicted rightly at every sample, and `b` wrongly from 20 to 23 s."""
    add_videos(lake, {"a": "test", "b": "test"}, "d", PHASES, BETWEEN_SAMPLES, classes=["eye", "knife"])
    add_model(lake, "m", {"a": switching_at(20, 40), "b": switching_at(23, 40)}, phases=PHASES)
    with local_server(lake) as url, watched_page(browser, url, base_url=url) as opened:
        yield opened


def address(page):
    return dict(parse_qsl(page.evaluate("location.hash").partition("?")[2]))


def expect_frame(page, index):
    expect(page.locator(".viewer")).to_have_attribute("data-frame", str(index))


def add_knife(lake, video="a", frames=range(60)):
    """4:3 masks with a knife at the bottom left, and their graphs."""
    mask = np.zeros((120, 160))
    mask[90:, :20] = 1
    add_masks(lake, video, dict.fromkeys(frames, mask))
    extract_graphs(lake, "d", None)


def test_next_disagreement_stops_only_where_a_sample_is_wrong(page):
    page.goto("/#/surgery?dataset=d&video=b")
    expect_frame(page, 0)
    page.keyboard.press(".")
    expect_frame(page, 20)
    expect(page.locator(".reading .phase")).to_have_text(["Cut", "Open"])
    expect(page.get_by_text("model disagrees")).to_be_visible()
    for key in (".", "ArrowRight"):
        page.keyboard.press(key)
    expect_frame(page, 21)


def test_disagreements_follow_a_draft(page):
    page.goto(f"{SURGERY}&t=25")
    press(page, "Correct")
    press(page, "Boundary here")
    page.keyboard.press(",")
    expect_frame(page, 20)


def test_the_library_shows_evaluates_accuracy_in_any_spelling(page, lake):
    lower = [name.lower() for name in PHASES]
    add_videos(
        lake, {"c": "test"}, "lower", lower, [i._replace(name=i.name.lower()) for i in BETWEEN_SAMPLES]
    )
    add_model(lake, "upper", {"c": switching_at(20, 40)}, "lower", PHASES, home="d")
    page.goto("/#/library?dataset=d&order=Name")
    expect(page.locator(".figure:has-text('agreement') b")).to_have_text(["100.0%", "95.0%"])
    page.get_by_label("Dataset").select_option("lower")
    expect(page.locator(".figure:has-text('agreement') b")).to_have_text(["100.0%"])
    colours = page.locator(".piece").evaluate_all("all => all.map(piece => piece.style.backgroundColor)")
    assert colours == 2 * [f"rgb{tuple(bytes.fromhex(colour[1:]))}" for colour in COLOURS[:3]]


def test_an_old_picture_is_marked_until_the_new_one_comes(page):
    page.goto(f"{SURGERY}&t=5")
    expect_frame(page, 5)
    held = []
    page.route("**/api/frame?*", lambda route: held.append(route))
    page.keyboard.press("Shift+ArrowRight")
    expect(page.locator(".viewer")).to_contain_text("This picture is from 0:05")
    expect(page.locator(".layers")).to_have_css("opacity", "0.35")
    wait_for(lambda: page.wait_for_timeout(10) or held)[0].continue_()
    expect_frame(page, 15)
    expect(page.locator(".viewer")).to_have_text("")
    expect(page.locator(".layers")).to_have_css("opacity", "1")


def test_nodes_lie_on_their_regions_without_a_video_and_the_legend_covers_nothing(page, lake):
    add_knife(lake)
    lake.samples.remove(FRAMES, "d", ["a"])
    page.goto(SURGERY)
    page.get_by_label("Scene graph").check()
    expect(page.locator(".graph text")).to_have_text(["eye", "knife"])
    for size in (page.viewport_size, PHONE):
        page.set_viewport_size(size)
        assert nodes_off_their_regions(page) == []
        viewer, legend = (page.locator(part).bounding_box() for part in (".viewer", ".classes"))
        assert legend["y"] >= viewer["y"] + viewer["height"]


def test_a_mask_of_another_shape_is_stretched_over_its_frame(page, lake):
    add_masks(lake, "a", {0: np.eye(16)})
    page.goto(SURGERY)
    page.get_by_label("Masks").check()
    expect(page.locator(".mask")).to_have_attribute("width", "16")
    expect(page.locator(".mask")).to_have_css("object-fit", "fill")
    box = page.locator(".mask").bounding_box()
    assert box == page.locator(".frame").bounding_box()
    assert box["width"] / box["height"] == pytest.approx(4 / 3, abs=0.01)


def test_an_address_that_names_what_is_missing_says_so(page):
    for view, missing in (
        ("library?dataset=gone", "dataset “gone”"),
        ("compare?dataset=gone", "dataset “gone”"),
        ("compare?model=m@1&model=m@7", "model “m@7”"),
        ("compare?source=gone", "source “gone”"),
        ("compare?group=room", "group “room”"),
        ("surgery?dataset=d&video=a&t=99", "moment “99”"),
        ("library?model=gone", "model “gone”"),
    ):
        page.goto(f"/#/{view}")
        expect(page.get_by_role("alert")).to_contain_text(f"There is no {missing}")
    expect(page.locator(".video-row")).to_have_count(0)
    page.get_by_role("link", name="Show m@1").click()
    expect(page.locator(".figure")).to_have_count(4)

    page.goto(f"{SURGERY}&model=gone")
    expect(page.get_by_role("alert")).to_contain_text("“gone” has no predictions")
    expect(page.locator(".reading")).to_have_count(1)
    press(page, "m@1")
    expect(page.locator(".reading")).to_have_count(2)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_live_version_is_the_default_and_names_mean_what_they_do_to_commands(page, lake):
    for name in ("other", "m", "other"):
        add_model(lake, name, {"a": switching_at(30)}, phases=PHASES)
    for asked, meant in (("", "other@1"), ("m", "m@2"), ("m@live", "m@1")):
        page.goto(f"{SURGERY}&model={asked}")
        expect(page.locator("[aria-pressed=true]")).to_have_text(meant)
        page.goto(f"/#/library?model={asked}")
        expect(page.locator(".tracks small").last).to_have_text(re.compile(f"{meant}|Labels"))
        expect(page.get_by_label("Model")).to_have_value(re.compile(meant))
        assert address(page)["model"] == meant
    options = page.get_by_label("Model").locator("option")
    expect(options).to_have_text(["other@2", "m@2", "other@1 (live)", "m@1 (live)"])


def test_the_address_follows_fast_play_and_brings_the_whole_view_back(page, lake):
    add_knife(lake)
    page.goto(SURGERY)
    for overlay in ("Masks", "Scene graph"):
        page.get_by_label(overlay).check()
    page.get_by_label("Speed").select_option(index=2)
    press(page, "Zoom in")
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    press(page, "Play")
    page.clock.run_for(2000)
    assert 24 <= float(address(page)["t"]) <= 32
    press(page, "Pause")
    paused_s = int(address(page)["t"])
    expect_frame(page, paused_s)
    press(page, "Why?")
    page.clock.resume()

    page.reload()
    expect_frame(page, paused_s)
    expect(page.locator(".graph text")).to_have_text(["eye", "knife"])
    expect(page.locator(".mask")).to_have_attribute("width", "160")
    expect(page.get_by_label("Speed")).to_have_value(re.compile(r"^16\D"))
    expect(page.locator(".sheet")).to_have_attribute("style", "width: 200%;")
    expect(page.locator(".why")).to_contain_text(f"at 0:{paused_s}?")


def test_back_and_the_library_tab_return_to_the_place_and_the_model(page, lake):
    videos = [f"case{number}" for number in range(100)]
    add_videos(lake, dict.fromkeys(videos, "test"), "many", PHASES, BETWEEN_SAMPLES, length=1)
    for name in ("older", "newer"):
        add_model(lake, name, {"case70": [0]}, "many", PHASES)
    page.goto("/#/library?dataset=many&order=Name")
    page.get_by_label("Model").select_option(index=1)
    row = page.get_by_role("heading", name="case70")
    expect(page.locator(".video-row")).to_have_count(30)
    page.evaluate("scrollTo(0, 5500)")
    expect(page).to_have_url(re.compile(r"row=6\d"))
    expect(page.locator(".figure")).to_have_count(2)
    before = row.bounding_box()["y"]
    for leave in (page.go_back, page.get_by_role("link", name="Library").click):
        row.click()
        expect(page.locator("[aria-pressed=true]")).to_have_text("older@1")
        leave()
        expect(page.locator(".figure")).to_have_count(2)
        expect(row).to_be_in_viewport()
        assert row.bounding_box()["y"] == pytest.approx(before, abs=3)
        expect(page.get_by_label("Model")).to_have_value(re.compile("older@1"))
    row.click()
    press(page, "newer@1")
    page.get_by_role("link", name="Library").click()
    expect(page.get_by_label("Model")).to_have_value(re.compile("newer@1"))


def test_medians_are_rounded_and_groups_keep_their_names_on_a_phone(page, lake):
    lake.save_videos([replace(v, metadata={"surgeon": "Dr. Okonkwo-Lindqvist"}) for v in lake.videos("d")])
    page.set_viewport_size(PHONE)
    page.goto("/#/compare?group=surgeon")
    # 19.4, 19.8 and 20.8 s.
    expect(page.locator(".durations small")).to_have_text([f"median 0:{s}, n = 2" for s in (19, 20, 21)])
    assert page.locator(".group").evaluate_all("all => all.every(g => g.scrollWidth <= g.clientWidth)")


def test_five_labelled_seconds_are_not_a_surgerys_duration(page, lake):
    lake.labels.correct("d", "b", [Interval(0, 5, "Open")], "Ann", 1)
    page.goto("/#/compare?video=b")
    expect(page.locator(".durations small").first).to_have_text("median 0:19, n = 1")
    expect(page.get_by_text("Left out: 1 video")).to_contain_text("(b)")
    expect(page.get_by_text("b has no whole timeline")).to_be_visible()


def test_shortcuts_work_while_a_drop_down_has_the_focus(page):
    page.goto(SURGERY)
    speed = page.get_by_label("Speed")
    speed.focus()
    for key, index in (("ArrowRight", 1), ("]", 20)):
        page.keyboard.press(key)
        expect_frame(page, index)
    expect(speed).to_have_value(re.compile(r"^4\D"))
    page.keyboard.press("ArrowUp")
    expect(speed).to_have_value(re.compile(r"^1\D"))
    page.keyboard.press(" ")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()


_CROWDED = """() => {
    const ticks = [...document.querySelectorAll(".time-axis span")].filter((tick) => tick.offsetWidth);
    const boxes = ticks.map((tick) => tick.getBoundingClientRect());
    const overlap = boxes.some((box, at) => box.top === boxes[at + 1]?.top && box.right > boxes[at + 1].left);
    return overlap || document.documentElement.scrollWidth > innerWidth;
}"""


def test_every_view_fits_a_phone(page):
    page.set_viewport_size(PHONE)
    for view, drawn in (
        ("/#/library", ".figure"),
        (SURGERY, ".disagreements"),
        ("/#/compare", ".confusion"),
        ("/#/label?task=annotators", "table"),
    ):
        page.goto(view)
        page.wait_for_selector(drawn)
        assert not page.evaluate(_CROWDED), view
