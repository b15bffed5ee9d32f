"""Real Chromium, watched for faults."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # Keeps the browser's own services from looking up any host.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        with playwright.chromium.launch(executable_path=path, args=[rules]) as browser:
            yield browser


@contextmanager
def watched_page(browser, origin, refusals=(), **options):
    """A page that fails its test on a console error, an alert, or a request to anywhere but `origin`.

    Chromium logs each refused request as an error; `refusals` are the statuses that the test provokes,
    with 0 for a connection that it cuts.
    """
    faults = []
    with browser.new_context(**{"viewport": {"width": 1366, "height": 768}} | options) as context:
        page = context.new_page()
        page.set_default_timeout(30_000)

        def on_console(message):
            provoked = (f"status of {status}" if status else "net::ERR_" for status in refusals)
            if message.type == "error" and not any(words in message.text for words in provoked):
                faults.append(message.text)

        page.on("console", on_console)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on(
            "request",
            lambda r: (
                r.url.startswith((origin, f"blob:{origin}", "data:")) or faults.append(f"Asked for {r.url}")
            ),
        )
        page.expose_function("alert", lambda *_: faults.append("A name ran as a script"))
        try:
            yield page
        finally:
            assert faults == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


_NODES_OFF = """(viewer) => {
    const mask = viewer.querySelector(".mask");
    const box = mask.getBoundingClientRect();
    const scale = Math.min(box.width / mask.width, box.height / mask.height);
    return [...viewer.querySelectorAll("circle")].flatMap((node) => {
        const dot = node.getBoundingClientRect();
        const x = mask.width / 2 + (dot.x + dot.width / 2 - box.x - box.width / 2) / scale;
        const y = mask.height / 2 + (dot.y + dot.height / 2 - box.y - box.height / 2) / scale;
        const under = [...mask.getContext("2d").getImageData(x, y, 1, 1).data.slice(0, 3)];
        const colour = "#" + under.map((value) => value.toString(16).padStart(2, "0")).join("");
        return colour === node.getAttribute("fill") ? [] : [node.nextSibling.textContent];
    });
}"""


def nodes_off_their_regions(page):
    """The scene graph's nodes that lie, on the screen, over another class's part of the mask."""
    return page.locator(".viewer").evaluate(_NODES_OFF)
