"""Which version is in service: first versions, promotion, rollback and removal."""

import pytest

from surglake_schemas.errors import SurglakeError
from surglake_schemas.manifest import Manifest


def register(lake, name="m", kind="tcn", weights=b"", **more):
    return lake.models.register(Manifest(name=name, kind=kind, dataset="d", settings={}, **more), weights)


def live(lake):
    by_name = {name: bundle.id for name, bundle in lake.models.live().items()}
    assert by_name == {row["name"]: row["model"] for row in lake.sql("FROM live_models").to_pylist()}
    assert all(lake.models.get(f"{name}@live").id == model for name, model in by_name.items())
    return sorted(by_name.values())


def test_only_a_first_version_goes_live_by_itself(lake):
    for name in ("m", "m", "other", "m"):
        register(lake, name)
    assert live(lake) == ["m@1", "other@1"] and lake.models.get("m").id == "m@3"
    lake.models.promote("m@2")
    register(lake)
    assert live(lake) == ["m@2", "other@1"]
    with pytest.raises(SurglakeError, match="m@2 went live meanwhile"):
        lake.models.promote("m@3", over="m@1")
