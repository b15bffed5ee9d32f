"""Opening the lake for a command that makes no sense without one."""

from surglake.lake import Lake
from surglake_schemas.errors import UsageError


def existing_lake(uri: str) -> Lake:
    lake = Lake(uri)
    if not lake.root.exists():
        raise UsageError(
            f"There is no lake at {lake.root}: check --lake, or make one with `surglake ingest PATH`"
        )
    return lake
