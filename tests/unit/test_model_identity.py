"""Models are told apart by their weights: imports, folders, pinned tables and damage."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from surglake.bundle import Bundle
from surglake.inference.model_cache import loaded
from surglake.lake import Lake
from surglake.status import lake_status
from surglake.storage import Location
from surglake.upkeep.optimize import optimize
from surglake_schemas.errors import DamagedModel, UsageError
from surglake_schemas.manifest import PHASE_MODEL, TRAINING
from surglake_schemas.records import Video
from surglake_schemas.tables import METRICS, VIDEOS
from tests.registered import (
    as_first_release,
    cli,
    damage,
    first_release_manifest,
    live,
    register,
    weights,
    with_backbone,
)


@pytest.fixture(params=["now", "first release"])
def aged(request):
    """Leaves a lake as the one release or the other wrote it."""
    return as_first_release if request.param == "first release" else lambda lake: lake


@pytest.fixture
def folder(tmp_path, aged):
    """Another hospital's m@1: the same recipe as the local one, and other weights."""
    folder = tmp_path / "exported"
    with_backbone(Lake(tmp_path / "theirs"), 7, 8, recipe="same").export(Location.of(folder))
    for manifest in folder.rglob("manifest.json") if aged is as_first_release else ():
        manifest.write_text(first_release_manifest(manifest.read_text()))
    return folder


@pytest.fixture
def local(lake, aged):
    with_backbone(lake, 1, 2, recipe="same", best_epoch=1)
    curve = {"dataset": "d", "split": "train", "protocol": TRAINING, "epoch": 1}
    lake.rows.replace(METRICS, [{**curve, "model": bundle.id} for bundle in lake.models.all()])
    return aged(lake)


def wiring(bundle):
    assert list(bundle.manifest.inputs.values()) == [bundle.parents["backbone"].id]
    return [part.read_weights() for part in bundle.lineage()]


def assert_untouched(local):
    assert [local.models.get(name).id for name in ("m@live", "m-backbone")] == ["m@1", "m-backbone@1"]
    assert not any(model.stale for model in lake_status(local).models)


def test_a_folder_that_is_only_run_takes_no_local_name(local, folder):
    guest = local.models.registered(str(folder))
    assert wiring(guest) == [weights(7), weights(8)] and guest.manifest.name != "m"
    assert local.models.registered(str(folder)).id == guest.id
    assert local.models.get("m").id == local.models.only(PHASE_MODEL).id == "m@1"
    assert local.models.choose("backbone", "d").id == "m-backbone@1"
    assert live(local) == ["m-backbone@1", "m@1"]
    assert_untouched(local)


def test_a_folder_with_a_free_name_is_a_guest_until_it_is_imported(lake, folder):
    with_backbone(lake, 1, 2, name="ours")
    assert lake.models.registered(str(folder)).id == "m@1"
    assert live(lake) == ["ours-backbone@1", "ours@1"] and lake.models.only(PHASE_MODEL).id == "ours@1"
    assert "m@1 is live" in cli(lake, "models", "import", folder)
    assert [model.model for model in lake_status(lake).models if model.kind == "tcn"] == ["m@1", "ours@1"]


def test_a_folder_of_a_local_version_is_that_version(local, tmp_path):
    local.models.get("m").export(Location.of(tmp_path / "own"))
    with_backbone(local, 3, 4)
    assert local.models.registered(str(tmp_path / "own")).id == "m@1" and len(local.models.all()) == 4
    assert cli(local, "models", "import", tmp_path / "own", "--name", "copy", "--json")["imported"] == [
        "copy@1"
    ]


def test_an_import_under_another_name_renames_its_parents(local, folder):
    assert "Imported theirs@1, theirs-backbone@1" in cli(
        local, "models", "import", folder, "--name", "theirs"
    )
    assert wiring(local.models.get("theirs")) == [weights(7), weights(8)]
    assert_untouched(local)


def test_equal_recipes_are_not_equal_weights(local, folder):
    assert "m@1 stays live" in cli(local, "models", "import", folder)
    assert wiring(local.models.get("m@2")) == [weights(7), weights(8)]
    assert wiring(local.models.get("m@1")) == [weights(1), weights(2)]
    assert_untouched(local)
    again = cli(local, "models", "import", folder)
    assert "nothing was imported" in again and "Imported" not in again


def test_an_update_from_the_same_source_continues_its_names(lake, folder, tmp_path, aged):
    cli(lake, "models", "import", folder)
    with_backbone(Lake(tmp_path / "theirs"), 9, 10).export(Location.of(tmp_path / "update"))
    found = cli(aged(lake), "models", "import", tmp_path / "update", "--json")
    assert (found["imported"], found["live"]) == (["m-backbone@2", "m@2"], "m@1")


def test_a_foreign_model_pins_no_table_here(lake, aged):
    for count in range(1, 4):
        lake.save_videos([Video("d", f"v{count}")])
    register(lake, "ours", table_versions={"videos": 2}, best_epoch=1)
    lake.rows.replace(METRICS, [{"dataset": "d", "model": "ours@1", "split": "val", "protocol": TRAINING}])
    register(lake, "foreign", table_versions={"videos": 1}, best_epoch=1, imported_as="foreign@4")
    lake = aged(lake)
    assert len(cli(lake, "sql", "FROM videos", "--as-of", "ours", "--json")) == 2
    assert "another lake" in str(cli(lake, "sql", "FROM videos", "--as-of", "foreign", fails=True)[1])
    assert lake.models.pins() == {"ours@1": {"videos": 2}}
    optimize(lake, keep_days=0)
    assert len(lake.rows.read(VIDEOS, 2)) == 2
    with pytest.raises(UsageError, match="is gone"):
        lake.rows.read(VIDEOS, 1)


def test_a_foreign_folder_is_no_point_in_this_lake_s_time(local, folder):
    assert "is not a model of" in str(cli(local, "sql", "FROM videos", "--as-of", folder, fails=True)[1])


@pytest.mark.parametrize("how", ["missing", "cut", "altered"])
def test_damage_is_named_and_importing_again_mends_it(lake, folder, aged, how, tmp_path):
    cli(lake, "models", "import", folder)
    if how != "altered":  # Without a digest, nothing shows that a number has changed.
        lake = aged(lake)
    model = lake.models.get("m")
    damage(model.parents["backbone"], how)
    assert model.damage() is None and "m-backbone@1" in model.parents["backbone"].damage()
    with pytest.raises(DamagedModel, match="rerun the"):
        model.export(Location.of(tmp_path / "again"))
    assert not (tmp_path / "again").exists()
    assert cli(lake, "models", "import", folder, "--json")["mended"] == ["m-backbone@1"]
    assert wiring(lake.models.get("m@live")) == [weights(7), weights(8)] and len(lake.models.all()) == 2


def test_a_damaged_folder_imports_nothing(lake, folder):
    damage(Bundle.open(Location.of(folder)), "cut")
    assert "Copy the folder again" in str(cli(lake, "models", "import", folder, fails=True)[1])
    assert not lake.models.all()


def test_a_folder_with_another_model_s_backbone_is_refused(lake, tmp_path):
    for name, values in {"a": (1, 2), "b": (3, 4)}.items():
        with_backbone(Lake(tmp_path / f"lake-{name}"), *values).export(Location.of(tmp_path / name))
    shutil.copytree(tmp_path / "b/backbone", tmp_path / "a/backbone", dirs_exist_ok=True)
    with pytest.raises(DamagedModel, match="not the backbone that m@1 was trained with"):
        lake.models.get(str(tmp_path / "a"))


def test_threads_share_one_build_of_a_network(lake):
    bundle, builds, asking = register(lake), [], threading.Barrier(4)

    def build(bundle):
        builds.append(bundle)
        threading.Event().wait(0.2)
        return object()

    def ask(_):
        asking.wait()
        return loaded(build, bundle)

    with ThreadPoolExecutor(4) as pool:
        assert len(set(map(id, pool.map(ask, range(4))))) == len(builds) == 1
