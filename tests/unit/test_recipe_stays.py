"""The same command gives the same model, whether or not a GPU is up."""

from types import SimpleNamespace

import pytest

from surglake.lake.layout import RUNS
from surglake.lake.unfinished_runs import PLAN
from surglake.training.plan import Request, settings_for
from surglake.training.recipes import with_recipe


@pytest.fixture
def manifest_of(phantom_lake):
    def trained(kind, has_gpu, videos_with_tools=0, **changes):
        settings = settings_for(Request(kind, "d", "n", has_gpu=has_gpu), videos_with_tools)
        described = {"name": "n", "kind": kind, "settings": settings.model_dump(mode="json") | changes}
        return phantom_lake.models.get("phases-backbone").manifest.model_copy(update=described)

    return trained


def holding(lake, monkeypatch, **models):
    monkeypatch.setattr(type(lake.models), "newest", lambda _: models)
    return lake


def never():
    raise AssertionError("Asking may start a GPU node")


@pytest.mark.parametrize("kind", ["backbone", "segmenter"])
@pytest.mark.parametrize("had_gpu", [False, True])
def test_a_model_keeps_its_recipe(lake, monkeypatch, manifest_of, kind, had_gpu):
    request, part = Request(kind, "d", "n"), SimpleNamespace(manifest=manifest_of(kind, had_gpu))
    assert with_recipe(lake, request, lambda: not had_gpu).has_gpu != had_gpu
    assert with_recipe(holding(lake, monkeypatch, n=part), request, never).has_gpu == had_gpu

    holding(lake, monkeypatch, whole=SimpleNamespace(parents={kind: part}))
    assert with_recipe(lake, request, never, part_of="whole").has_gpu == had_gpu

    tuned = manifest_of(kind, had_gpu, learning_rate=0.123)
    (lake.root / RUNS / "n-1" / PLAN).write_bytes(tuned.model_dump_json().encode())
    assert with_recipe(lake, request, never).has_gpu == had_gpu


def test_a_spotter_is_not_fine_tuned_once_there_are_more_videos(lake, monkeypatch, manifest_of):
    holding(lake, monkeypatch, n=SimpleNamespace(manifest=manifest_of("backbone", True, 5)))
    assert settings_for(with_recipe(lake, Request("backbone", "d", "n"), never), 40).spot_tools


def test_a_model_of_another_preset_has_no_recipe_to_keep(phantom_lake):
    assert with_recipe(phantom_lake, Request("backbone", "phantom", "phases-backbone"), lambda: True).has_gpu
