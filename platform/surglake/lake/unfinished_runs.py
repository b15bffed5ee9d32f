"""Training runs that have begun and are not yet registered. Each leaves its manifest in its folder."""

from surglake.lake.layout import RUNS
from surglake.storage import Location
from surglake_schemas.manifest import Manifest

PLAN = "plan.json"


def unfinished_runs(root: Location) -> dict[Location, Manifest]:
    """By folder."""
    plans = [file.location for file in (root / RUNS).walk() if file.location.name == PLAN]
    return {plan.parent: Manifest.model_validate_json(plan.read_bytes()) for plan in plans}
