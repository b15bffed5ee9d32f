"""Finding kinds, and choosing their settings."""

import subprocess
import sys

import pytest

from surglake.kinds import Kind, KindError, TemporalSettings, find_kind, kind_names
from surglake.kinds.record import Situation
from surglake.kinds.registry import BUILT_IN, kind_of
from surglake_jobs.fit import Recipe
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import Manifest
from tests.plug_ins import installed, offer

SOUND = "surglake.kinds.tcn:KIND"


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("mine", "no_such_module:KIND", "'mine' of extras fails to load: ModuleNotFoundError"),
        ("mine", "surglake.kinds.tcn:build", "must name a surglake.kinds.Kind, not a function"),
        ("mine", "surglake.kinds.gcn:KIND", "task must be temporal or encoder"),
        ("ingest", SOUND, "is none of ingest"),
        ("my.kind", SOUND, "a name is up to 40 letters"),
    ],
)
def test_a_broken_plug_in_is_named_and_spoils_no_other(tmp_path, name, target, message):
    with installed(offer(tmp_path, "extras", **{name: target, "sound": SOUND})):
        assert {name, "sound"} <= set(kind_names())
        assert find_kind("sound").task == "temporal"
        with pytest.raises(KindError, match=message):
            find_kind(name)


def test_a_name_has_one_meaning(tmp_path):
    offer(tmp_path, "first", mine=SOUND, lstm=SOUND)
    with installed(offer(tmp_path, "second", mine=SOUND)):
        assert find_kind("lstm") is BUILT_IN["lstm"]
        with pytest.raises(KindError, match="first and second each offer"):
            find_kind("mine")


def test_a_model_of_another_revision_is_not_misread():
    manifest = Manifest(name="m", kind="tcn", kind_revision=2, settings={}, dataset="d")
    with pytest.raises(KindError, match="revision 2 of the kind 'tcn', but the installed one is revision 1"):
        kind_of(manifest)


def test_settings_come_from_the_task_then_the_kind_then_the_user():
    class Own(TemporalSettings):
        dropout: float = 0.1

    kind = Kind(task="temporal", settings=Own, build=print, presets={"default": {"epochs": 7, "folds": 3}})
    settings = kind.choose_settings("default", Situation({"folds": 2}))
    assert (settings.calibrate, settings.dropout, settings.epochs, settings.folds) == (True, 0.1, 7, 2)


def test_fit_takes_a_temporal_kind_and_no_other():
    assert Recipe("m", "lstm").kinds == ("backbone", "lstm")
    with pytest.raises(UsageError, match="a temporal kind"):
        Recipe("m", "segmenter")
    with pytest.raises(KindError, match="kinds: backbone, segmenter, tcn"):
        Recipe("m", "tnc")


def test_the_kinds_are_known_without_torch():
    code = "import sys, surglake.kinds as kinds; kinds.kind_names(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
