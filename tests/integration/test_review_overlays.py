"""Masks and scene graphs over real laparoscopy, against the dataset's own files."""

import csv
import io
import shutil

import numpy as np
from PIL import Image, ImageColor
from playwright.sync_api import expect

from surglake.extraction.graphs import extract_graphs
from surglake.ingestion import ingest
from surglake.reporting.palette import COLOURS
from surglake.storage import Location
from surglake_schemas.settings.ingest import IngestSettings
from tests.browser import chromium, nodes_off_their_regions, watched_page
from tests.local_server import local_server

expect.set_options(timeout=30_000)
VIDEO = "126"


def test_overlays_on_endoscapes_show_each_frames_own_masks(test_data, lake, tmp_path):
    source = shutil.copytree(test_data / "endoscapes/val", tmp_path / "endoscapes")
    shutil.copy(test_data / "endoscapes/classes.csv", source)
    rows = csv.DictReader((source / "classes.csv").read_text().splitlines())
    classes = {int(row["id"]): row["name"] for row in rows if row["kind"] != "ignore"}
    assert ingest(lake, Location.of(source), "endoscapes", IngestSettings()).ok
    extract_graphs(lake, "endoscapes", None)

    with chromium() as browser, local_server(lake) as url, watched_page(browser, url) as page:
        page.goto(f"{url}/#/surgery?dataset=endoscapes&video={VIDEO}&masks=1&graph=1")
        expect(page.locator(".classes .phase")).to_have_text(list(classes.values()))
        files = sorted((source / "masks").glob(f"{VIDEO}_*.png"))
        assert len(files) == 4
        for file, width in zip(files, (1366, 1366, 390, 390), strict=True):
            page.set_viewport_size({"width": width, "height": 768})
            expect(page.locator(".viewer")).to_have_attribute("data-frame", file.stem.split("_")[1])
            mask = Image.open(file)
            present = [classes[id_] for id_ in np.unique(mask) if id_ in classes]
            expect(page.locator(".graph text")).to_have_text(present)
            assert nodes_off_their_regions(page) == []

            # Under the graph is the photograph, tinted by each pixel's class.
            page.get_by_label("Scene graph").uncheck()
            expect(page.locator(".graph text")).to_have_count(0)
            # An element's own screenshot takes in the rows that it only touches, which shifts the picture.
            (frame := page.locator(".frame")).scroll_into_view_if_needed()
            box = {name: round(value) for name, value in frame.bounding_box().items()}
            seen = Image.open(io.BytesIO(page.screenshot(clip=box))).convert("RGB")
            photo = Image.open(source / "images" / f"{file.stem}.jpg").resize(seen.size)
            ids = np.asarray(mask.resize(seen.size, Image.Resampling.NEAREST))
            for id_ in classes.keys() & set(np.unique(ids).tolist()):
                tinted = 0.6 * np.asarray(photo) + 0.4 * np.array(ImageColor.getrgb(COLOURS[id_]))
                assert np.median(np.abs(np.asarray(seen) - tinted)[ids == id_]) < 6, classes[id_]
            page.keyboard.press("ArrowRight")
            page.get_by_label("Scene graph").check()
