"""The commands of docs/extending.md, on synthetic surgeries, with the example installed by pip."""

import pytest
from playwright.sync_api import expect

from surglake import Lake, load_model
from tests.browser import chromium, watched_page
from tests.plug_ins import EXAMPLE, installed, pip_install
from tests.served import assert_agree, jpegs_of, open_stream, over_http
from tests.server_process import serve_command


@pytest.mark.acceptance
def test_the_example_is_fitted_tuned_scored_served_and_shown(surglake, phantom_folder, tmp_path):
    lake, video = Lake(tmp_path / "lake"), phantom_folder / "videos/eye05.mp4"
    fit = ["fit", phantom_folder, "--preset", "tiny", "--set", "backbone.size_px=64", "--json"]
    with installed(pip_install(EXAMPLE, tmp_path / "site")):
        assert surglake(*fit, "--method", "transformer", "--name", "mine")["model"] == "mine@1"
        surglake(*fit, "--name", "default")

        tuned = surglake("tune", "transformer", "--preset", "tiny", "--trials", 2, "--json")
        assert [trial["error"] for trial in tuned["trials"]] == [None, None]
        assert any("window" in trial["settings"] for trial in tuned["trials"])

        models = ["default@1", "mine@1", tuned["model"]]
        printed = surglake("evaluate", *models).stdout
        scores = lake.sql("select model, value from metrics where metric = 'accuracy' and split = 'test'")
        assert {row["model"] for row in scores.to_pylist() if row["value"] > 0.7} == set(models)
        assert all(model in printed for model in models)

        with serve_command(lake) as server, chromium() as browser:
            stream = open_stream(server.url, tuned["model"])
            answers = over_http(stream, enumerate(jpegs_of(video)))
            assert_agree(answers, load_model(tuned["model"], lake).predict(video))
            with watched_page(browser, server.url, base_url=server.url) as page:
                page.goto("/#/live")
                expect(page.locator(".reading .phase")).to_have_text(answers[-1]["phase"], timeout=60_000)
                page.goto(f"/#/compare?model=default@1&model={tuned['model']}")
                table = page.locator("table").filter(has_text=tuned["model"]).first
                expect(table).to_contain_text("default@1", timeout=60_000)
