"""A person at the label editor, in a browser."""

from urllib.parse import quote, urlencode

from playwright.sync_api import expect

from tests.browser import press

expect.set_options(timeout=30_000)


class Editor:
    def __init__(self, page, url, author, dataset="d", video="a"):
        self.page, self.author = page, author
        page.goto(f"{url}/#/surgery?{urlencode({'dataset': dataset, 'video': video}, quote_via=quote)}")
        expect(page.get_by_role("heading", name=video, exact=True)).to_be_visible()

    def press(self, *names):
        for name in names:
            press(self.page, name)

    def keys(self, *keys):
        self.page.evaluate("document.activeElement.blur()")
        for key in keys:
            self.page.keyboard.press(key)

    def go_to(self, time_s):
        """In a video with a sample each second."""
        self.page.evaluate(
            """(steps) => {
                const press = (key, shiftKey) => document.body.dispatchEvent(
                    new KeyboardEvent("keydown", { key, shiftKey, bubbles: true }));
                for (let step = 0; step < 20; step++) press("ArrowLeft", true);
                for (let step = 0; step < steps; step++) press("ArrowRight", false);
            }""",
            time_s,
        )

    def move_boundary(self, to_s):
        self.go_to(to_s)
        self.press("Boundary here")

    def name_phase(self, time_s, name):
        self.go_to(time_s)
        self.page.once("dialog", lambda dialog: dialog.accept(name))
        self.page.get_by_label("Phase").select_option(label="New phase…")

    def sign(self):
        self.page.get_by_label("Your name").fill(self.author)

    def save(self, expected=None):
        self.sign()
        self.press("Save")
        if expected:
            self.reads(expected)

    def reads(self, text):
        expect(self.page.locator(".notice").filter(has_text=text)).to_be_visible()


def stored(lake, columns="start_s, end_s, phase", video="a"):
    rows = lake.sql(f"select {columns} from phase_labels where video_id = ? order by start_s", [video])
    return [tuple(row.values()) for row in rows.to_pylist()]
