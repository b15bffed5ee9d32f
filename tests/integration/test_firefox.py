"""The review page's main paths, in real Firefox. Chromium's tests cover the rest."""

from io import BytesIO

import numpy as np
from PIL import Image

from tests.firefox import firefox_page
from tests.local_server import local_server
from tests.served import copy_of, jpegs_of, open_stream, over_http, predicted

LABELS = "select start_s, end_s, phase from phase_labels where video_id = 'eye05' order by start_s"
MIDDLE_ROW = """
const canvas = document.querySelector(".stage .frame");
if (!canvas?.width) return [];
return [...canvas.getContext("2d").getImageData(0, canvas.height >> 1, canvas.width, 1).data];
"""


def expect_picture(page, jpeg):
    picture = np.asarray(Image.open(BytesIO(jpeg)).convert("RGBA"), int)
    expected = picture[len(picture) // 2].ravel()

    def is_drawn():
        row = page.driver.execute_script(MIDDLE_ROW)
        return len(row) == len(expected) and np.abs(expected - row).mean() < 1

    page.until(is_drawn, "The picture is not drawn")


def test_the_main_paths_work_in_firefox(phantom_lake, phantom_folder, tmp_path):
    lake, video = copy_of(phantom_lake, tmp_path), phantom_folder / "videos/eye05.mp4"
    jpegs, before = jpegs_of(video), lake.sql(LABELS).to_pylist()
    with local_server(lake, models=["phases"]) as url, firefox_page(url) as page:
        page.press("eye05")
        expect_picture(page, jpegs[0])

        page.press("Correct")
        page.press(phase := before[2]["phase"])
        page.field("Your name").send_keys("Dr. Ann")
        page.press("Save")
        page.see("Saved as version 2")
        assert lake.sql(LABELS).to_pylist() == [{**before[0], "phase": phase}, *before[1:]]

        page.press("Play")
        page.until(lambda: page.shown("//*[@data-frame > 3]"), "It does not play")

        page.press("Compare")
        page.see("Accuracy")
        page.until(lambda: page.shown("//*[@title[starts-with(., 'eye05: ')]]"), "No durations")

        answer = over_http(open_stream(url, "phases"), list(enumerate(jpegs[:4])))[-1]
        page.press("Live")
        page.see("phases@1 at 0:03")
        page.see(f"confident\n{answer['phase']}")
        expect_picture(page, jpegs[3])

        page.press("Upload")
        page.field("Video").send_keys(str(video))
        page.see("Download CSV")
        phases = [row.text for row in page.shown("//tbody/tr/*[1]")]
        assert phases == [segment.name for segment in predicted(phantom_lake, "phases", video).segments()]
