"""The example package, installed by pip, and a lake that outlives its plug-ins. All in this process."""

import logging

import httpx
import pytest
from playwright.sync_api import expect

from surglake import load_model
from surglake.extraction.features import extract_features
from surglake.extraction.predictions import extract_predictions
from surglake.kinds import KindError, kind_names
from surglake.kinds.conformance import check_kind
from surglake.scoring import score_models
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake_jobs.fit import Recipe
from surglake_schemas.tables import FAILURES, PREDICTIONS
from surglake_serving.catalog import choose_models
from tests.browser import watched_page
from tests.local_server import local_server
from tests.plug_ins import EXAMPLE, installed, offer, pip_install
from tests.registered import cli
from tests.served import assert_agree, copy_of, jpegs_of, open_stream, over_http

expect.set_options(timeout=60_000)
MISSING = "No installed package offers the kind"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = pip_install(EXAMPLE, tmp_path_factory.mktemp("site"))
    return offer(folder, "encoders", small="tests.plug_ins:SMALL_ENCODER")


@pytest.fixture(scope="module")
def trained(site, phantom_lake, tmp_path_factory):
    """`mine` is the example's transformer. `on-small` is a TCN on a plug-in encoder."""
    lake = copy_of(phantom_lake, tmp_path_factory.mktemp("plugged"))

    def make(kind, name, backbone=None, **settings):
        parents = {"backbone": backbone} if backbone else {}
        return train(lake, make_plan(lake, Request(kind, "phantom", name, "tiny", settings, parents)))

    with installed(site):
        extract_features(lake, "phantom", make("small", "eyes", epochs=2, size_px=32))
        for model in (
            make("transformer", "mine", "phases-backbone"),
            make("tcn", "on-small", "eyes", epochs=5),
        ):
            assert not extract_predictions(lake, "phantom", model, [v.video_id for v in lake.videos()]).failed
    return lake


@pytest.fixture
def lake(trained, tmp_path):
    return copy_of(trained, tmp_path)


@pytest.fixture
def video(phantom_folder):
    return phantom_folder / "videos/eye05.mp4"


def expect_on_the_page(browser, url, lake):
    """The example's stored phase, and its scores beside the built-in model's."""
    query = "select phase from predictions where model = 'mine@1' and video_id = 'eye05' and time_s = 30"
    [phase] = lake.sql(query)["phase"].to_pylist()
    with watched_page(browser, url, base_url=url) as page:
        page.goto("/#/surgery?dataset=phantom&video=eye05&model=mine@1&t=30")
        page.get_by_role("button", name="Why?", exact=True).click()
        expect(page.locator(".why")).to_contain_text(f"Why {phase} at 0:30?")
        page.goto("/#/compare?dataset=phantom&model=phases@1&model=mine@1")
        expect(page.locator("table").filter(has_text="mine@1").first).to_contain_text("phases@1")


def test_the_example_is_short_and_conforms(site):
    files = [*EXAMPLE.glob("*.py"), EXAMPLE / "pyproject.toml"]
    assert sum(len(file.read_text().splitlines()) for file in files) < 120
    assert "transformer" not in kind_names()
    with installed(site):
        check_kind("transformer", window=16)


def test_plug_ins_are_scored_served_and_shown(site, lake, video, browser):
    with installed(site), local_server(lake, models=["mine", "on-small"]) as url:
        mine = score_models(lake, [[lake.models.get("mine")]], "phantom", "test", "strict")
        assert mine.summary["accuracy"] > 0.7
        for model in ("mine", "on-small"):
            answers = over_http(open_stream(url, model), enumerate(jpegs_of(video)))
            assert_agree(answers, load_model(model, lake).predict(video))
        expect_on_the_page(browser, url, lake)


def test_a_plug_in_that_looks_ahead_is_refused_before_any_training(lake, tmp_path):
    (tmp_path / "peeking.py").write_text(
        "from tests.unit.test_conformance import LooksOneAhead, temporal\nKIND = temporal(LooksOneAhead)"
    )
    with installed(offer(tmp_path, "peeking", peek="peeking:KIND")):
        with pytest.raises(KindError, match=r"'peek' breaks a rule: It is not causal"):
            Recipe("m", "peek", "tiny").check(lake)
        with pytest.raises(KindError, match="not causal"):
            make_plan(lake, Request("peek", "phantom", "m", parents={"backbone": "phases-backbone"}))


def test_without_its_plug_ins_a_lake_is_listed_scored_checked_and_erased_from(lake, video, tmp_path):
    assert {"transformer", "small", "tcn"} <= {row["kind"] for row in cli(lake, "models", "--json")}
    assert len(load_model("phases", lake).predict(video)) == len(jpegs_of(video))
    assert "mine@1" in cli(lake, "evaluate", "mine", "phases")
    assert cli(lake, "check", "--json")["damage"] == []
    cli(lake, "models", "export", "on-small", tmp_path / "exported")

    gone = lake.videos("phantom", "train")[0].video_id
    assert "mine@1" in cli(lake, "erase", gone, "--yes", "--json")["models"]
    assert not lake.sql("from predictions where video_id = ?", [gone]).num_rows
    cli(lake, "models", "remove", "mine@1", "--force")
    assert "mine" not in lake.models.names()


def test_status_names_the_missing_kinds_and_advises_nothing_that_needs_them(site, lake):
    lake.samples.remove(PREDICTIONS, "phantom", ["eye05"])
    for model in ("phases", "graph"):
        extract_predictions(lake, "phantom", lake.models.get(model), ["eye05"])
    status = cli(lake, "status", "--json")
    assert status["missing_kinds"] == {
        "eyes@1": ["small"],
        "mine@1": ["transformer"],
        "on-small@1": ["small"],
    }
    assert status["next"] == ["serve"]
    assert "mine@1 cannot run until the kind transformer is installed" in cli(lake, "status")
    with installed(site):
        assert cli(lake, "status", "--json")["next"][0] == "predict"


def test_running_a_model_without_its_kind_is_one_error(lake):
    lake.samples.remove(PREDICTIONS, "phantom", ["eye05"])
    with pytest.raises(KindError, match=f"mine@1 cannot run. {MISSING} 'transformer'"):
        extract_predictions(lake, "phantom", lake.models.get("mine"), ["eye05"])
    assert not lake.rows.read(FAILURES).num_rows
    for model, kind in (("mine", "transformer"), ("on-small", "small")):
        with pytest.raises(KindError, match=f"{MISSING} '{kind}'"):
            load_model(model, lake)
        with pytest.raises(KindError, match=f"{MISSING} '{kind}'"):
            choose_models(lake, [model])


def test_without_its_plug_ins_the_other_models_are_served_and_all_are_shown(
    lake, browser, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("surglake"), "propagate", True)
    with local_server(lake) as url:
        assert {model["name"] for model in httpx.get(f"{url}/v1/models").json()} == {"phases", "graph"}
        assert "mine@live is not served" in caplog.text
        expect_on_the_page(browser, url, lake)


def test_a_server_keeps_its_version_when_the_next_one_lacks_its_kind(lake):
    other = lake.models.get("on-small")
    with local_server(lake, models=["phases"]) as url:
        renamed = other.manifest.model_copy(update={"name": "phases"})
        lake.models.promote(lake.models.register(renamed, other.read_weights()).id)
        assert [model["model"] for model in httpx.get(f"{url}/v1/models").json()] == ["phases@1"]
