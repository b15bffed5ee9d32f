"""Which version is in service: first versions, rollback and removal."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surglake.lake import Lake
from surglake.reporting.report import save_report
from surglake.scoring import score_model
from surglake.status import lake_status
from surglake.upkeep.model_removal import remove_model
from surglake_cli.advice import next_command
from surglake_schemas.errors import DamagedModel, SurglakeError, UsageError
from tests.registered import as_first_release, cli, damage, live, register, with_backbone
from tests.scored_lake import add_model, add_videos, switching_at


def test_only_a_first_version_goes_live_by_itself(lake):
    for name in ("m", "m", "other", "m"):
        register(lake, name)
    assert live(lake) == ["m@1", "other@1"] and lake.models.get("m").id == "m@3"
    lake.models.promote("m@2")
    register(lake)
    assert live(lake) == ["m@2", "other@1"]
    with pytest.raises(SurglakeError, match="m@2 went live meanwhile"):
        lake.models.promote("m@3", over="m@1")


def test_of_several_first_versions_at_once_number_one_is_live(lake):
    with ThreadPoolExecutor(3) as pool:
        made = list(pool.map(lambda value: register(Lake(lake.root), value=value).id, range(3)))
    assert sorted(made) == ["m@1", "m@2", "m@3"] and live(lake) == ["m@1"]


def test_in_a_lake_of_the_first_release_the_newest_stays_in_service(lake):
    for _ in range(3):
        register(lake)
    lake = as_first_release(lake)
    assert live(lake) == ["m@3"]
    assert register(lake).id == "m@4" and live(lake) == ["m@3"]
    assert [lake.models.rollback("m").id for _ in range(2)] == ["m@2", "m@1"]


def test_parents_go_into_service_and_out_of_it_with_their_reader(lake):
    with_backbone(lake, 1, 1), with_backbone(lake, 2, 2)
    lake.models.promote("m")
    assert live(lake) == ["m-backbone@2", "m@2"]
    assert cli(lake, "models", "rollback", "m", "--json") == {"live": "m@1", "previous": "m@2"}
    assert live(lake) == ["m-backbone@1", "m@1"]
    with pytest.raises(UsageError, match="no other live version"):
        lake.models.rollback("m")
    with pytest.raises(UsageError, match="the name alone"):
        lake.models.rollback("m@2")


def test_a_damaged_version_cannot_go_live(lake):
    first, _, third = (register(lake) for _ in range(3))
    lake.models.promote("m@2")
    damage(first, "cut"), damage(third, "altered")
    for words in (["rollback", "m"], ["promote", "m@3", "--force"]):
        assert isinstance(cli(lake, "models", *words, fails=True)[1], DamagedModel)
    assert live(lake) == ["m@2"]


@settings(max_examples=8)
@given(st.lists(st.tuples(st.sampled_from("AAPPBR"), st.integers(0, 9)), min_size=6, max_size=10))
def test_any_history_ends_where_a_stack_of_numbers_does(tmp_path_factory, steps):
    lake, numbers, stack, last = Lake(tmp_path_factory.mktemp("history")), [1], [1], 1
    register(lake)
    for action, choice in steps:
        number = numbers[choice % len(numbers)]
        if action == "A":
            numbers.append(last := last + 1)
            assert register(lake).id == f"m@{last}"
        elif action == "P":
            lake.models.promote(f"m@{number}")
            stack.append(number)
        elif action == "B" and len(set(stack)) > 1:
            lake.models.rollback("m")
            leaving = stack[-1]
            while stack[-1] == leaving:
                stack.pop()
        elif action == "R" and number != stack[-1]:
            remove_model(lake, f"m@{number}")
            numbers.remove(number)
            stack = [kept for kept in stack if kept != number]
        assert lake.models.get("m@live").id == f"m@{stack[-1]}"


def test_a_rollback_passes_over_a_removed_version_to_another_one(lake):
    for _ in range(3):
        register(lake)
    for model in ("m@2", "m@3", "m@2"):
        lake.models.promote(model)
    remove_model(lake, "m@3")
    assert lake.models.rollback("m").id == "m@1"


def test_removal_takes_what_a_version_made_and_never_frees_its_number(lake):
    add_videos(lake, {"a": "test"})
    models = [add_model(lake, "m", {"a": switching_at(20, 40)}) for _ in range(2)]
    kept, gone = (save_report(lake, score_model(lake, model)) for model in models)
    folder = lake.models.get("m@2").folder
    assert cli(lake, "models", "remove", "m@2", "--json") == {"removed": "m@2"}
    for table in ("models", "predictions", "metrics"):
        assert lake.sql(f"SELECT DISTINCT model FROM {table}").to_pylist() == [{"model": "m@1"}]
    assert kept.exists() and not gone.exists() and not folder.exists()
    with pytest.raises(UsageError, match="m@2 has been removed"):
        lake.models.get("m@2")
    assert register(lake).id == "m@3" and live(lake) == ["m@1"]


def test_a_live_version_and_a_parent_are_protected(lake):
    with_backbone(lake, 1, 1), with_backbone(lake, 2, 2)
    for model, reason in {"m@1": "is live", "m-backbone@2": "reads it: m@2", "m": "by its number"}.items():
        with pytest.raises(UsageError, match=reason):
            remove_model(lake, model, force=True)
    remove_model(lake, "m@2")
    with pytest.raises(UsageError, match="last version of m: pass the option `force`"):
        remove_model(lake, "m@1")
    remove_model(lake, "m@1", force=True)
    remove_model(lake, "m-backbone@2")
    with pytest.raises(SurglakeError, match="m-backbone@2, which has been removed"):
        register(lake, parents={"backbone": "m-backbone@2"})
    assert register(lake).id == "m@3" and live(lake) == ["m-backbone@1", "m@3"]


def test_recorded_streams_go_only_by_force(lake):
    add_videos(lake, {"OR-1": None}, dataset="live")
    register(lake), add_model(lake, "m", {"OR-1": switching_at(20)}, dataset="live")
    with pytest.raises(UsageError, match="cannot be computed again"):
        remove_model(lake, "m@2")
    assert len(lake.sql("FROM predictions")) == 60
    remove_model(lake, "m@2", force=True)
    assert len(lake.sql("FROM predictions")) == 0


def test_a_removal_that_broke_off_is_finished_by_a_rerun(lake):
    register(lake)
    lake.models.retire(register(lake))
    with pytest.raises(UsageError, match="removed"):
        lake.models.promote("m@2")
    remove_model(lake, "m@2")
    assert [bundle.id for bundle in lake.models.all()] == ["m@1"]


def test_models_and_status_say_what_is_live_and_what_waits(lake):
    add_videos(lake, {"a": "test"})
    add_model(lake, "m", {}), add_model(lake, "m", {"a": switching_at(20, 40)})
    assert [row["live"] for row in cli(lake, "models", "--json")] == [True, False]
    assert "surglake models promote m@2" in cli(lake, "models")
    status = lake_status(lake)
    assert [(model.model, model.live) for model in status.models] == [("m@2", "m@1")]
    assert "`surglake models promote m@2`" in cli(lake, "status")
    assert next_command(lake, status) == ["predict", "--dataset", "d", "--model", "m@1"]
    lake.models.promote("m@2")
    assert next_command(lake, lake_status(lake)) == ["serve"]
