"""A sweep's bookkeeping, with trials run in this process."""

import json
import shutil
import statistics
import struct
from dataclasses import replace

import pytest
from tensorboardX.proto.event_pb2 import Event

from surglake.inference.inputs import VideoInputs
from surglake.kinds.registry import BUILT_IN
from surglake.lake import Lake
from surglake.training import runs
from surglake.training.plan import Request, make_plan, settings_for
from surglake.tuning.ablation import Ablation
from surglake.tuning.space import Sampler, Space
from surglake.tuning.sweep import Sweep
from surglake.tuning.tables import PAPER_TABLES
from surglake_schemas.errors import SurglakeError, UsageError
from tests.graph_chain import load, rebuild

REQUEST = Request("tcn", "phantom", "tuned", "tiny", {"epochs": 4})
SPACE = {"learning_rate": {"low": 1e-4, "high": 1e-2, "log": True}, "maps": [8, 16], "layers": 3}


@pytest.fixture
def lake(phantom_lake, tmp_path):
    return Lake(shutil.copytree(phantom_lake.root.path, tmp_path / "lake"))


def events(folder):
    for file in folder.walk():
        content = file.location.read_bytes()
        while content:
            (length,) = struct.unpack("<Q", content[:8])
            yield Event.FromString(content[12 : 12 + length])
            content = content[16 + length :]


@pytest.mark.parametrize("kind", BUILT_IN)
def test_every_default_space_draws_valid_settings(kind):
    request = Request(kind, "d", "n", "tiny")
    drawn = Sampler(Space.of(BUILT_IN[kind].default_space(), request), 0).ask()
    assert drawn.keys() == BUILT_IN[kind].default_space().keys()
    settings = settings_for(replace(request, overrides=drawn))
    assert {name: getattr(settings, name) for name in drawn} == drawn


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"mapz": [1, 2]}, "'mapz' is not a setting"),
        ({"dropout": [0.1, 1.5]}, "dropout = 1.5"),
        ({"layers": {"low": 9, "high": 3}}, "range of layers"),
        ({"layers": {"low": 2.5, "high": 3}}, "range of layers"),
        ({"dropout": {"min": 0, "max": 0.5}}, "'min' is not a setting"),
        ({"dropout": {"low": 0, "high": 0.5, "log": True}}, "range of dropout"),
        ({"folds": [1, 5]}, "do not compare"),
        ({"maps": []}, "no choices"),
        ({"maps": 32, "epochs": [1, 2]}, "varies nothing"),
    ],
)
def test_a_bad_space_is_refused_before_any_trial(space, message):
    with pytest.raises(UsageError, match=message):
        Space.of(space, REQUEST)


def test_a_finite_space_is_tried_once_through():
    space = {"widths": [[8], [8, 8]], "window": {"low": 1, "high": 3}}
    sampler = Sampler(Space.of(space, Request("gcn", "d", "n")), 0)
    drawn = [json.dumps(settings) for settings in iter(sampler.ask, None)]
    assert len(drawn) == len(set(drawn)) == 6


def test_the_search_closes_in_on_what_scores_well():
    sampler, misses = Sampler(Space.of({"smoothing": {"low": 0, "high": 10}}, REQUEST), 0), []
    for _ in range(60):
        settings = sampler.ask()
        misses.append(abs(settings["smoothing"] - 7))
        sampler.tell(settings, -misses[-1])
    assert statistics.median(misses[20:]) < 2.5 / 2  # Random draws would miss by 2.5.


def test_a_broken_sweep_resumes_and_its_winner_is_what_train_would_make(lake, monkeypatch):
    sweep = Sweep(lake, REQUEST, SPACE)
    *_, first = sweep.trainer.train(sweep.next_trial())
    sweep.end(first)
    monkeypatch.delattr(VideoInputs, "load")  # Later trials use what the first one read.
    broken = sweep.next_trial()
    assert len(next(sweep.trainer.train(broken)).val_curve) == 1

    sweep = Sweep(lake, REQUEST, SPACE)
    assert sweep.left(3) == 2
    for _ in range(2):
        states = list(sweep.trainer.train(sweep.next_trial()))
        assert [len(state.val_curve) for state in states] == [1, 3, 4]
        sweep.end(states[-1])
    assert sweep.trials["0001"].settings == broken.settings != sweep.trials["0002"].settings
    winner, model = sweep.register_winner()
    best = lake.sql("SELECT trial, model FROM trials ORDER BY val_score DESC, trial LIMIT 1").to_pylist()
    assert best == [{"trial": winner.trial, "model": "tuned@1"}]
    assert not (lake.root / "runs").walk()
    assert Sweep(lake, REQUEST, SPACE).register_winner()[1].id == "tuned@1"

    again = replace(REQUEST, name="again", overrides={"epochs": 4, "layers": 3, **winner.settings})
    assert runs.train(lake, make_plan(lake, again)).read_weights() == model.read_weights()
    curve = [(event.step, event.summary.value[1].simple_value) for event in events(sweep.curves / "0001")]
    assert curve == list(enumerate(map(pytest.approx, sweep.trials["0001"].val_curve), 1))


def test_a_sweep_never_falls_back_on_the_test_split(lake):
    lake.save_videos([replace(video, split="test") for video in lake.videos("phantom", "val")])
    with pytest.raises(UsageError, match="no labelled video in its val split"):
        Sweep(lake, REQUEST, SPACE)


def test_a_run_killed_while_registering_gets_its_curve_on_the_rerun(lake, monkeypatch):
    plan = make_plan(lake, REQUEST)
    with monkeypatch.context() as patch, pytest.raises(AttributeError):
        patch.delattr(type(lake.rows), "replace")
        runs.train(lake, plan)
    assert runs.train(lake, plan, execute=None).id == "tuned@1"
    assert lake.sql("SELECT max(epoch) FROM metrics WHERE model = 'tuned@1'")[0].to_pylist() == [4]


@pytest.mark.parametrize("table", PAPER_TABLES.values(), ids=PAPER_TABLES)
def test_every_row_of_a_paper_table_is_another_model(table):
    rows = [row for row in table.rows if row.kind]
    made = {
        (r.part and r.part.name, settings_for(Request(r.kind, "d", "n", overrides=r.settings or {})))
        for r in rows
    }
    assert len(made) == len({row.name for row in rows}) == len(rows)
    assert {len(row.published) for row in table.rows} == {len(table.metrics)}


def test_a_table_builds_the_rows_that_the_data_allows_and_outlives_one_that_fails(lake, tmp_path):
    (tmp_path / "labels").mkdir()
    for name, first, second in [("phase", "Cut", "Sew"), ("tool", "Knife", "Needle")]:
        rows = "".join(f"{video},0,5,{first}\n{video},5,9,{second}\n" for video in "ab")
        (tmp_path / f"labels/{name}s.csv").write_text(f"video,start,end,{name}\n{rows}")
    (tmp_path / "labels/splits.csv").write_text("video,split\na,train\nb,test\n")
    load(lake, tmp_path / "labels", "signals")
    overrides = {"lstm": {"epochs": 2, "offline": True}, "tcn": {"epochs": 1}}
    table = Ablation(PAPER_TABLES["dsg-4"], "signals", overrides=overrides)

    def second_fails(function, plans):
        return [function(plans[0]), function(replace(plans[1], make_task=diverge))]

    def diverge(team):
        raise SurglakeError("The loss is nan")

    lstm, features, gru, *_ = table.run(lake, None, second_fails)
    assert (lstm.note, features.note) == ("from labelled tools, not from video; offline", "needs frames")
    assert lstm.ours.keys() == {"accuracy", "f1"} and (gru.ours, gru.error) == ({}, "The loss is nan")
    again = rebuild(lake, table)
    assert again[0] == lstm and again[2].models == ["paper-gru-tools-seed0@1"]
    for changes, cause in [
        ({"table": PAPER_TABLES["dsg-3"]}, "No row .* needs frames"),
        ({"segmenters": ["graph-segmenter"]}, "reads a light segmenter"),
        ({"overrides": {"epochs": 2}}, "Start each setting"),
    ]:
        with pytest.raises(UsageError, match=cause):
            rebuild(lake, replace(table, **changes))
