"""The review page in Chromium: scrubbing a two-hour surgery, and a library of 2,000 videos.

python -m benchmarks.review scrub VIDEO     (on a SeaweedFS that it starts)
python -m benchmarks.review library FOLDER  (filled on the first run)
"""

import os
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np

from surglake.lake import Lake
from surglake.storage import Location
from surglake.video import sample_jpegs
from surglake_schemas.procedures import CHOLEC80_PHASES
from surglake_schemas.records import Interval
from surglake_schemas.settings.base import Sampling
from surglake_schemas.tables import FRAMES
from tests.browser import chromium, watched_page
from tests.local_server import local_server
from tests.scored_lake import add_model, add_videos, switching_at, write
from tests.seaweed import Seaweed

SURGERY_S, SCRUBS, LIBRARY_SIZE = 7200, 100, 2000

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


@contextmanager
def page_of(lake):
    with local_server(Lake(lake.root)) as url, chromium() as browser, watched_page(browser, url) as page:
        yield page, url


def timed(label, page, url, selector):
    start = time.perf_counter()
    page.goto(url)
    page.wait_for_selector(selector)
    print(f"{label}: {time.perf_counter() - start:.2f} s")


def fill(lake, videos, length, stored_length):
    """Seven phases of equal length, and a model that flickers into about 50 segments."""
    step_s, rng = length / 7, np.random.default_rng(0)
    truth = [Interval(n * step_s, (n + 1) * step_s, name) for n, name in enumerate(CHOLEC80_PHASES)]
    add_videos(lake, dict.fromkeys(videos, "test"), phases=CHOLEC80_PHASES, truth=truth, length=stored_length)
    answers = {v: switching_at(*np.sort(rng.integers(length, size=50)), length=length) % 7 for v in videos}
    add_model(lake, "m", answers, phases=CHOLEC80_PHASES, confidence={v: rng.uniform(0.5, 1) for v in videos})


def scrub(video):
    with tempfile.TemporaryDirectory() as folder, Seaweed(Path(folder)) as server:
        os.environ.update(server.environment)
        scrub_in(Lake(server.new_folder()), video)


def scrub_in(lake, video):
    fill(lake, ["long"], SURGERY_S, SURGERY_S)
    clip = [sample.jpeg for sample in islice(sample_jpegs(Location.of(video), Sampling()), 30)]
    jpegs = [clip[index % len(clip)] for index in range(SURGERY_S)]
    lake.samples.commit(
        FRAMES, [write(lake, FRAMES, "d", "long", "long", None, range(SURGERY_S), jpeg=jpegs)]
    )
    with page_of(lake) as (page, url):
        timed("Open", page, f"{url}/#/surgery?dataset=d&video=long", ".viewer[data-frame]")
        box, times_ms = page.locator(".labels").bounding_box(), []
        for place in np.random.default_rng(0).permutation(SCRUBS) + 0.5:
            page.evaluate(TIME_NEXT_SCRUB)
            page.mouse.click(box["x"] + box["width"] * place / SCRUBS, box["y"] + 5)
            times_ms.append(page.evaluate("window.scrub"))
            shown = int(page.locator(".viewer").get_attribute("data-frame"))
            assert abs(shown / SURGERY_S - place / SCRUBS) < 0.002
    median, slow = np.percentile(times_ms, [50, 95])
    print(
        f"Scrub, {np.mean([*map(len, clip)]) / 1000:.0f} kB frames: median {median:.0f} ms, p95 {slow:.0f} ms"
    )


def library(uri):
    lake = Lake(uri)
    if not lake.datasets():
        fill(lake, [f"case{number}" for number in range(LIBRARY_SIZE)], 2400, 8)
    with page_of(lake) as (page, url):
        for visit in ("First visit", "Second visit"):
            timed(f"{visit}, rows", page, url, ".video-row")
            start = time.perf_counter()
            page.wait_for_selector(".figure")
            print(f"{visit}, then every video's confidence: {time.perf_counter() - start:.2f} s")
        start = time.perf_counter()
        page.get_by_label("Search").fill("case1999")
        page.wait_for_selector("text=1 of 2,000 videos")
        print(f"Search: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    {"scrub": scrub, "library": library}[sys.argv[1]](*sys.argv[2:])
