"""The review page in Chromium: scrubbing a surgery on S3, and opening a library on a local disk.

Peak memory is of the server, the browser and the store together.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.cameras import JPEGS
from benchmarks.measuring import measure
from surglake.lake import Lake
from surglake_schemas.procedures import CHOLEC80_PHASES
from surglake_schemas.records import Interval
from surglake_schemas.tables import FRAMES
from tests.browser import chromium, watched_page
from tests.scored_lake import add_model, add_videos, switching_at, write
from tests.seaweed import Seaweed
from tests.server_process import serve_command

SURGERIES_S, LIBRARY_SIZES, SCRUBS = (720, 7200), (200, 2000), 30

# From the press until the browser paints after the frame has been drawn.
TIME_NEXT_SCRUB = """() => void (window.scrub = new Promise((resolve) => {
    let pressed;
    addEventListener("pointerdown", (event) => (pressed = event.timeStamp), { once: true, capture: true });
    const watcher = new MutationObserver(() => {
        watcher.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - pressed)));
    });
    watcher.observe(document.querySelector(".viewer"), { attributeFilter: ["data-frame"] });
}))"""


def fill(lake, dataset, videos, length, stored_length):
    """Seven phases of equal length, and a model that flickers into about 50 segments."""
    step_s, rng = length / 7, np.random.default_rng(0)
    truth = [Interval(n * step_s, (n + 1) * step_s, name) for n, name in enumerate(CHOLEC80_PHASES)]
    add_videos(lake, dict.fromkeys(videos, "test"), dataset, CHOLEC80_PHASES, truth, stored_length)
    answers = {v: switching_at(*np.sort(rng.integers(length, size=50)), length=length) % 7 for v in videos}
    add_model(lake, dataset, answers, dataset, CHOLEC80_PHASES, {v: rng.uniform(0.5, 1) for v in videos})


def seconds_until(page, selector, started):
    page.wait_for_selector(selector)
    return time.perf_counter() - started


def scrub(page, url, length_s):
    started = time.perf_counter()
    page.goto(f"{url}/#/surgery?dataset=s{length_s}&video=long")
    opened_s, times_ms = seconds_until(page, ".viewer[data-frame]", started), []
    box = page.locator(".labels").bounding_box()
    for place in np.random.default_rng(0).permutation(SCRUBS) + 0.5:
        page.evaluate(TIME_NEXT_SCRUB)
        page.mouse.click(box["x"] + box["width"] * place / SCRUBS, box["y"] + 5)
        times_ms.append(page.evaluate("window.scrub"))
        shown = int(page.locator(".viewer").get_attribute("data-frame"))
        assert abs(shown / length_s - place / SCRUBS) < 0.004
    median, slow = np.percentile(times_ms, [50, 95])
    return (
        f"A surgery of {length_s // 60} minutes on S3 opens in {opened_s:.2f} s; "
        f"a scrub takes {median:.0f} ms (p95 {slow:.0f} ms)"
    )


def library(page, url, size):
    visits = []
    for _ in range(2):
        started = time.perf_counter()
        page.goto(url)
        visits.append([seconds_until(page, selector, started) for selector in (".video-row", ".figure")])
    page.get_by_label("Search").fill(f"case{size - 1}")
    page.wait_for_selector(f"text=1 of {size:,} videos")
    (rows_s, first_s), (_, again_s) = visits
    return (
        f"A library of {size:,} videos opens in {rows_s:.2f} s; it has a model's ribbons "
        f"after {first_s:.2f} s, and on a second visit after {again_s:.2f} s"
    )


def visit(browser, lake, use, *sizes):
    with serve_command(lake) as server:
        for size in sizes:
            with watched_page(browser, server.url) as page:
                measured = measure(use, page, server.url, size, children_only=True)
            print(f"{measured.result}; peak {measured.peak_mb:.0f} MB", flush=True)


def main(folder, browser):
    with Seaweed(folder) as store:
        os.environ.update(store.environment)
        lake = Lake(store.new_folder())
        for length_s in SURGERIES_S:
            fill(lake, dataset := f"s{length_s}", ["long"], length_s, length_s)
            jpegs = [JPEGS[index % len(JPEGS)] for index in range(length_s)]
            frames = write(lake, FRAMES, dataset, "long", "long", None, range(length_s), jpeg=jpegs)
            lake.samples.commit(FRAMES, [frames])
        visit(browser, lake, scrub, *SURGERIES_S)
    for size in LIBRARY_SIZES:
        fill(lake := Lake(folder / f"lake{size}"), "d", [f"case{number}" for number in range(size)], 2400, 8)
        visit(browser, lake, library, size)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chromium() as opened:
        main(Path(scratch), opened)
