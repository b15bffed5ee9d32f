"""Which videos show the same footage, though their files differ. Ingest fills the table `signatures`."""

from typing import TYPE_CHECKING

from surglake_schemas.tables import SIGNATURES

if TYPE_CHECKING:
    from surglake.lake import Lake


def footage_groups(lake: "Lake") -> dict[str, str]:
    """By content hash, a value that videos of the same footage share. A hash that is absent stands alone."""
    rows = lake.rows.read(SIGNATURES)
    return dict(zip(rows["content_hash"].to_pylist(), rows["footage"].to_pylist(), strict=True))
