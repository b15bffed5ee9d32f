"""Correcting labels in Chromium: with a colleague, a bad connection, and second thoughts."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from surglake_schemas.records import Interval, Labels
from tests.browser import watched_page
from tests.editing import Editor, stored
from tests.local_server import local_server
from tests.scored_lake import HOSTILE, add_model, add_videos, switching_at

PHASES = ["Open", "Cut", "Close"]
SAVES = "**/review/api/labels?*"


def timeline(first_s, second_s):
    return [(0, first_s, "Open"), (first_s, second_s, "Cut"), (second_s, 60, "Close")]


def intervals(first_s, second_s):
    return tuple(Interval(*segment) for segment in timeline(first_s, second_s))


@pytest.fixture
def ann(browser, lake):
    add_videos(lake, {"a": "val"}, "d", PHASES, intervals(20, 40))
    add_model(lake, "m", {"a": switching_at(26, 44)}, phases=PHASES)
    with local_server(lake) as url, watched_page(browser, url, refusals=[0, 409]) as page:
        yield Editor(page, url, "Ann")


def run_script(page, name):
    return page.evaluate(Path(__file__).with_name(name).read_text())


def test_edits_and_merges_match_the_same_on_arrays(ann):
    assert run_script(ann.page, "random_edits.js") == "same"
    counts = run_script(ann.page, "random_merges.js")
    assert counts.keys() == {"clean", "conflicting"} and min(counts.values()) > 500, counts


def test_edits_to_different_parts_merge(ann, lake):
    ann.press("Correct")
    ann.move_boundary(45)
    lake.labels.correct("d", "a", intervals(25, 40), "Bob", 1)
    ann.save("Saved as version 3, merged with version 2 by Bob")
    assert stored(lake) == timeline(25, 45)
    assert stored(lake, "author") == [("Bob",), ("Ann",), ("Ann",)]


@pytest.mark.parametrize(("side", "first_s"), [("Yours", 17), (HOSTILE, 25)])
def test_edits_to_one_boundary_are_shown_side_by_side_for_a_choice(ann, lake, side, first_s):
    ann.press("Correct")
    ann.move_boundary(17)
    ann.move_boundary(45)
    lake.labels.correct("d", "a", [*intervals(25, 40)[:2], Interval(40, 55, "Close")], HOSTILE, 1)
    ann.save("You both changed 1 place")
    expect(ann.page.locator(".side")).to_have_text(
        ["Yours0:00–0:17Open0:17–0:45Cut", f"{HOSTILE}0:00–0:25Open0:25–0:45Cut"]  # noqa: RUF001
    )
    expect(ann.page.get_by_role("button", name="Save")).to_be_disabled()
    assert lake.labels.version("d", "a") == 2

    ann.page.once("dialog", lambda dialog: dialog.dismiss())
    ann.page.get_by_role("link", name="Library").click()
    ann.page.get_by_role("radio", name=side).check()
    ann.save("Saved as version 3")
    assert stored(lake) == [*timeline(first_s, 45)[:2], (45, 55, "Close")]


def test_undo_after_a_merge_never_takes_back_the_other_persons_edit(ann, lake):
    ann.press("Correct")
    ann.move_boundary(45)
    lake.labels.correct("d", "a", intervals(25, 40), "Bob", 1)
    ann.page.route(
        SAVES, lambda r: r.abort() if '"base_version":2' in (r.request.post_data or "") else r.fallback()
    )
    ann.save("may or may not have arrived")
    ann.page.unroute(SAVES)
    ann.keys(*["Control+z"] * 3)
    ann.save("Saved as version")
    assert stored(lake) == timeline(25, 40)


def test_edits_made_during_a_slow_save_stay_as_a_draft(ann, lake):
    held = []
    ann.page.route(SAVES, lambda route: held.append(route), times=1)
    ann.press("Correct")
    ann.move_boundary(25)
    ann.save()
    expect(ann.page.get_by_role("button", name="Saving…")).to_be_disabled()
    ann.move_boundary(45)
    held[0].continue_()
    ann.reads("Saved as version 2. The next fit is validated on it. Your later edits are not saved yet.")
    assert stored(lake) == timeline(25, 40)
    ann.save("Saved as version 3")
    assert stored(lake) == timeline(25, 45)


def test_a_save_times_out_and_can_be_repeated(ann, lake):
    ann.page.clock.install()
    ann.page.route(SAVES, lambda _: None, times=1)
    ann.press("Correct")
    ann.move_boundary(25)
    ann.save()
    expect(ann.page.get_by_role("button", name="Saving…")).to_be_visible()
    ann.page.clock.fast_forward("00:21")
    ann.reads("The server gave no answer in 20 s. Your edits are still here")
    ann.save("Saved as version 2")
    assert stored(lake) == timeline(25, 40)


@pytest.mark.parametrize(("then_s", "version"), [(None, 2), (28, 3)])
def test_a_retry_recognises_its_own_version(ann, lake, then_s, version):
    ann.page.route(SAVES, lambda route: (route.fetch(), route.abort("connectionreset")), times=1)
    ann.press("Correct")
    ann.move_boundary(25)
    ann.save("may or may not have arrived")
    assert lake.labels.version("d", "a") == 2
    if then_s:
        ann.move_boundary(then_s)
    ann.save(f"Saved as version {version}. ")
    assert (lake.labels.version("d", "a"), stored(lake)) == (version, timeline(then_s or 25, 40))


def test_a_new_phase_has_one_spelling_and_leaves_with_its_last_label(ann, lake):
    legend = ann.page.locator(".card > div > .legend .phase")
    ann.press("Correct")
    ann.name_phase(0, "Colsure")
    ann.press("Undo")
    ann.name_phase(0, "Closure")
    ann.name_phase(50, " closure")
    expect(legend).to_have_text([*PHASES, "Closure"])
    ann.save("Saved as version 2")
    assert lake.dataset("d").phases == [*PHASES, "Closure"]
    ann.press("Correct")
    for time_s, key in ((0, "1"), (50, "3")):
        ann.go_to(time_s)
        ann.keys(key)
    ann.save("Saved as version 3")
    expect(legend).to_have_text(PHASES)
    assert lake.dataset("d").phases == PHASES


def test_a_models_timeline_replaces_labels_only_when_asked_and_counts_only_when_confirmed(ann, lake):
    pieces = ann.page.locator(".labels .model-made")
    ann.press("Correct")
    for answer, count in (("dismiss", 0), ("accept", 3)):
        ann.page.once("dialog", lambda dialog, answer=answer: getattr(dialog, answer)())
        ann.press("Start from model")
        expect(pieces).to_have_count(count)
    ann.save("Saved as version 2. No segment is confirmed yet, so no fit or score uses it.")

    ann.press("Correct")
    ann.page.get_by_role("button", name="Confirm").dblclick()
    expect(pieces).to_have_count(2)
    ann.author = "Bob"
    ann.save("The next fit is validated on it. That leaves out 2 unconfirmed segments.")
    assert stored(lake, "end_s, origin, author") == [
        (26, "person", "Bob"),
        (44, "model", "Ann"),
        (60, "model", "Ann"),
    ]


def test_the_history_restores_clears_and_goes_back_to_the_file(ann, lake):
    lake.labels.correct("d", "a", intervals(25, 40), "Bob", 1)
    lake.labels.ingest("d", {"a": Labels(intervals(10, 30))})
    ann.page.on("dialog", lambda dialog: dialog.accept())
    ann.press("History")
    expect(ann.page.locator(".version b")).to_have_text(
        ["Label file", "Version 2 current", "Version 1 label file"]
    )
    ann.sign()
    lake.labels.correct("d", "a", intervals(26, 40), "Bob", 2)
    ann.press("Clear labels")
    ann.reads("Not saved. Version 3 was saved by Bob")
    ann.press("Clear labels")
    ann.reads("Saved as version 4. The video now has no phase labels.")
    assert stored(lake) == []

    ann.press("History")
    ann.page.locator(".version", has_text="Version 2").get_by_role("button", name="Restore").click()
    ann.reads("Saved as version 5")
    assert stored(lake) == timeline(25, 40)
    ann.press("History", "Use the file")
    ann.reads("Saved as version 6. It follows the label file.")
    expect(ann.page.get_by_text("Labels: version 6, Ann")).to_be_visible()
    assert stored(lake) == timeline(10, 30)
