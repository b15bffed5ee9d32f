"""Real Chromium, and a real server for it to talk to."""

import shutil
import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn


@contextmanager
def running(app):
    """Yields the address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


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

    Chromium logs each refused request as an error; `refusals` are the statuses that the test provokes.
    """
    faults = []
    with browser.new_context(**{"viewport": {"width": 1366, "height": 768}} | options) as context:
        page = context.new_page()
        page.set_default_timeout(30_000)

        def on_console(message):
            if message.type == "error" and not any(
                f"status of {status}" in message.text for status in refusals
            ):
                faults.append(message.text)

        page.on("console", on_console)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on(
            "request", lambda r: r.url.startswith((origin, "data:")) or faults.append(f"Asked for {r.url}")
        )
        page.expose_function("alert", lambda *_: faults.append("A name ran as a script"))
        try:
            yield page
        finally:
            assert faults == []
