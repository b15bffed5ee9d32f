"""Someone who knows the answers, at the Label view in a browser."""

from playwright.sync_api import expect

from tests.browser import press

KEYS = "1234567890"


class Labeller:
    """`timelines` has each video's (start_s, end_s, phase), and `tools_at(video, time_s)` its tools."""

    def __init__(self, page, phases, tools, timelines, tools_at):
        self.page, self.phases, self.tools = page, list(phases), list(tools)
        self.timelines, self.tools_at = timelines, tools_at

    def open(self, task):
        self.page.get_by_role("link", name="Label", exact=True).click()
        self.page.get_by_role("link", name=task, exact=True).click()
        expect(self.page.locator(".tasks [aria-current]")).to_have_text(task)

    def name_everything(self):
        self.open("Names")
        self.page.get_by_label("New phases").fill("\n".join(self.phases))
        self.page.get_by_label("New tools").fill("\n".join(self.tools))
        press(self.page, "Add phases")
        expect(self.page.locator(".names li")).to_have_count(len(self.phases))
        press(self.page, "Add tools")
        expect(self.page.locator(".names li")).to_have_count(len(self.phases) + len(self.tools))

    def label_the_test_video(self):
        self.open("Phases")
        self.page.get_by_role("link", name="Open", exact=True).click()
        press(self.page, "Correct")
        for start_s, _, phase in (timeline := self._timeline()):
            self._click_at(start_s, timeline)
            self._press("s", KEYS[self.phases.index(phase)])
        self.page.get_by_label("Your name").fill("Test")
        press(self.page, "Save")
        expect(self.page.get_by_text("This is a test video")).to_be_visible()

    def mark_the_next_video(self):
        self.open("Phases")
        self.page.locator("table", has_text="Why").get_by_role("link", name="Mark phases").first.click()
        expect(self.page.locator(".marker")).to_be_visible()
        for start_s, end_s, phase in (timeline := self._timeline()):
            self._click_at((start_s + end_s) / 2, timeline)
            self._press(KEYS[self.phases.index(phase)])

    def tag(self, count):
        """Returns how many tools had to be switched on or off."""
        self.open("Tools")
        viewer, switched = self.page.locator(".viewer[aria-busy=false]"), 0
        for _ in range(count):
            video, time_s = viewer.get_attribute("data-moment").split()
            ticked = self.page.locator(".options [aria-pressed=true] > span").all_inner_texts()
            wrong = set(ticked) ^ set(self.tools_at(video, float(time_s)))
            switched += len(wrong)
            is_hidden = self.page.get_by_role("button", name="Save").is_disabled()
            self._press(*(KEYS[self.tools.index(tool)] for tool in wrong), "s" if is_hidden else "Enter")
        return switched

    def _timeline(self):
        return self.timelines[self.page.locator("h1").inner_text()]

    def _click_at(self, time_s, timeline):
        track = self.page.locator(".time-axis")
        track.click(position={"x": track.bounding_box()["width"] * (time_s + 0.5) / timeline[-1][1], "y": 5})

    def _press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
