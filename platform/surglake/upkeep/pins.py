"""The table versions that models were trained on, which `sql --as-of` reads."""

from collections import defaultdict

from surglake.lake import Lake
from surglake.lake.history import whole_versions
from surglake.lake.unfinished_runs import unfinished_runs
from surglake_schemas.tables import TABLES


def pinned_versions(lake: Lake) -> dict[str, set[int]]:
    """By table, those of registered models and of unfinished runs."""
    pins = defaultdict(set)
    of_runs = [manifest.table_versions for manifest in unfinished_runs(lake.root).values()]
    for versions in (*of_runs, *lake.models.pins().values()):
        for name, version in versions.items():
            pins[name].add(version)
    return pins


def traceable_models(lake: Lake) -> list[str]:
    """The models that pin table versions, all of which can still be read."""
    whole = {name: whole_versions(lake.log(TABLES[name]), v) for name, v in pinned_versions(lake).items()}
    pins = lake.models.pins()
    return [model for model, own in pins.items() if own and all(v in whole[name] for name, v in own.items())]
