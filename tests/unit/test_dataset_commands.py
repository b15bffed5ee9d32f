"""`datasets`: renaming a phase, by command or through `phase_names`, and removing a dataset."""

import json

import pytest
from typer.testing import CliRunner

from surglake.inference.phase_model import load_model
from surglake.ingestion import ingest
from surglake.scoring import score_model
from surglake.status import lake_status
from surglake.storage import Location
from surglake.training.plan import Request, make_plan
from surglake.upkeep.datasets import remove_dataset
from surglake.upkeep.phase_names import rename_phase
from surglake_cli.app import app
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import DATASETS, PREDICTIONS, TABLES
from tests import case_folder
from tests.case_folder import edit
from tests.local_server import local_server
from tests.scored_lake import add_model, add_videos, switching_at
from tests.served import copy_of, jpegs_of, open_stream, over_http

source, run = case_folder.source, case_folder.run
pytestmark = pytest.mark.usefixtures("source")


def command(lake, *words, **options):
    return CliRunner().invoke(app, ["datasets", *words, "--lake", lake.root.uri, "--json"], **options)


def column(lake, query):
    return lake.sql(query).column(0).to_pylist()


def labelled(lake, dataset="d"):
    return [i.name for labels in lake.labels.read(dataset).values() for i in labels.phases]


def with_model(lake, phases=("Open", "Close")):
    """It is right on five samples of six."""
    return add_model(lake, "m", dict.fromkeys("abc", switching_at(3, length=6)), phases=phases)


def accuracy(lake, dataset="d"):
    return score_model(lake, "m", dataset, "all").summary["accuracy"]


@pytest.mark.parametrize("by_setting", [False, True])
def test_everything_follows_a_rename_and_nothing_goes_stale(
    phantom_lake, phantom_folder, tmp_path, by_setting
):
    def load(**settings):
        return ingest(lake, Location.of(phantom_folder), "phantom", IngestSettings(**settings))

    def recipe():
        return make_plan(lake, Request("tcn", "phantom", "phases", "tiny")).manifest.fingerprint

    lake = copy_of(phantom_lake, tmp_path)
    first, old, *rest = lake.dataset().phases
    before, made_from = score_model(lake, "phases").summary, recipe()
    if by_setting:
        load(phase_names={old: "Hornhaut öffnen"})
    else:
        done = json.loads(command(lake, "rename-phase", old.upper(), "Hornhaut öffnen").stdout)
        assert {"phases@1", "graph@1"} <= set(done["models"]) and done["videos"] == 5
    assert len(load().unchanged) == 5
    phases = [first, "Hornhaut öffnen", *rest]
    assert lake.dataset().phases == phases
    status = lake_status(lake)
    assert not any(model.stale for model in status.models) and not status.stale_scores
    assert recipe() == made_from and score_model(lake, "phases").summary == before
    for table in ("phase_labels", "predictions", "predicted_segments", "phase_durations"):
        assert set(column(lake, f"SELECT phase FROM {table}")) == set(phases)
    assert load_model("phases", lake).predict(phantom_folder / "videos/eye05.mp4").phases == phases


def test_a_running_server_follows_a_rename(phantom_lake, phantom_folder, tmp_path):
    def probabilities():
        frame = jpegs_of(phantom_folder / "videos/eye05.mp4")[0]
        return over_http(open_stream(url, "phases"), [(0, frame)])[0]["probabilities"]

    lake = copy_of(phantom_lake, tmp_path)
    old = lake.dataset().phases[0]
    with local_server(lake) as url:
        before = probabilities()
        rename_phase(lake, "phantom", old, "Access")
        assert probabilities() == {"Access": before.pop(old), **before}


def test_corrections_and_their_history_follow(lake, run):
    run()
    lake.labels.correct("d", "a", [Interval(0, 3, "Open"), Interval(3, 6, "Close")], "Ann", 1)
    rename_phase(lake, "d", "Open", "Access")
    run()
    history = lake.labels.history("d", "a")[1:]
    assert [(v.number, v.intervals[0].name) for v in history] == [(1, "Access"), (2, "Access")]
    assert history[-1].saved_by == "Ann" and lake.dataset().phases == ["Access", "Close"]


def test_renames_chain_go_back_and_outlast_old_settings(lake, run, source):
    run(phase_names={"Open": "Start"})
    with_model(lake, ["Start", "Close"])
    for old, new in [("Start", "Access"), ("Access", "access"), ("access", "Entry"), ("Entry", "Start")]:
        for _ in range(2):
            rename_phase(lake, "d", old, new)
        assert len(run(phase_names={"Open": "Start"}).unchanged) == len(run().unchanged) == 3
        assert lake.dataset().phases == lake.models.get("m").manifest.phases == [new, "Close"]
        assert accuracy(lake) == pytest.approx(5 / 6)
    edit(source / "labels.csv", "Open", "Start")
    assert len(run().unchanged) == 3


def test_a_new_name_for_an_id_is_a_rename(lake, run, source):
    edit(source / "labels.csv", "Open", "0")
    run(phase_names={"0": "Open"})
    with_model(lake)
    # The first release kept no aliases.
    lake.rows.replace(DATASETS, [{**lake.rows.read(DATASETS).to_pylist()[0], "phase_aliases": None}])
    assert "renames 'Open' to 'Access'" in run(dry_run=True, phase_names={"0": "Access"}).warnings[0]
    assert lake.dataset().phases == ["Open", "Close"]
    run(phase_names={"0": "Access"})
    run()
    assert labelled(lake) == ["Access", "Close"] * 3 and accuracy(lake) == pytest.approx(5 / 6)


def test_models_can_be_told_of_a_name_that_changed_in_the_files(lake, run, source):
    run()
    with_model(lake)
    edit(source / "labels.csv", "Open", "Access")
    run()
    assert accuracy(lake) == pytest.approx(3 / 6)
    rename_phase(lake, "d", "Open", "Access")
    assert accuracy(lake) == pytest.approx(5 / 6)


def test_a_mended_typo_stays_mended(lake, run, source):
    edit(source / "labels.csv", "c,2,6,Close", "c,2,6,Shut")
    run()
    run(phase_names={"Shut": "Close"})
    run()
    assert labelled(lake) == ["Open", "Close"] * 3 and lake.dataset().phases == ["Open", "Close"]


def test_names_that_change_places_are_not_remembered_and_it_is_said(lake, run):
    run()
    report = run(phase_names={"Open": "Close", "Close": "Open"})
    assert labelled(lake) == ["Close", "Open"] * 3 and lake.dataset().phase_aliases == {}
    assert any("not remembered" in warning for warning in report.warnings)


def test_a_name_never_means_two_phases_unless_they_are_merged(lake, run):
    run()
    with_model(lake)
    rename_phase(lake, "d", "Open", "Access")
    refusals = {
        ("Close", "access"): "the option `merge`",
        ("Close", "Open"): "earlier name of 'Access'",
        ("Open", "Entry"): "called 'Access' now",
        ("Shut", "End"): "has no phase 'Shut'",
        ("Close", " - "): "needs a letter",
    }
    for names, message in refusals.items():
        with pytest.raises(UsageError, match=message):
            rename_phase(lake, "d", *names)
    assert rename_phase(lake, "d", "Close", "access", merge=True).models_to_retrain == ["m@1"]
    run()
    assert set(labelled(lake)) == {"Access"} and accuracy(lake) == 1


def test_a_model_still_meets_another_dataset_by_its_old_name(lake):
    truth = [Interval(0, 30, "open"), Interval(30, 60, "close")]
    add_videos(lake, {"x": "train"}, "home", ["Open", "Close"], [])
    add_videos(lake, {"a": "test"}, "d", ["open", "close"], truth)
    add_model(lake, "m", {"a": switching_at(30)}, phases=["Open", "Close"], home="home")
    for change in (
        lambda: rename_phase(lake, "home", "Open", "Access"),
        lambda: remove_dataset(lake, "home"),
    ):
        change()
        assert accuracy(lake) == 1
        assert set(column(lake, "SELECT phase FROM predicted_segments")) == {"open", "close"}


def test_a_removed_dataset_leaves_every_table_and_loads_again(lake, run, tmp_path):
    run()
    add_videos(lake, {"a": "test"}, "other")
    with_model(lake)
    accuracy(lake)
    lake.labels.correct("d", "a", [Interval(0, 6, "Open")], "Ann", 1)
    listed = json.loads(command(lake).stdout)
    assert [(row["dataset"], row["videos"], row["corrected"]) for row in listed] == [
        ("d", 3, 1),
        ("other", 1, 0),
    ]
    assert command(lake, "remove", "d", input="n\n").exit_code == 1 and len(lake.videos("d")) == 3

    assert command(lake, "remove", "d", "--yes").exit_code == 0
    for name in (name for name, table in TABLES.items() if "dataset" in table.schema.names):
        assert ("d" in column(lake, f"SELECT dataset FROM {name}")) == (name in ("models", "access_log")), (
            name
        )
    assert len(lake.frames("other")["a"]) == 60 and not lake.samples.all(PREDICTIONS)
    assert not lake_status(lake).failures
    assert run().added == ["a", "b", "c"] and labelled(lake) == ["Open", "Close"] * 3
