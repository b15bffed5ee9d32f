"""`surglake.extract`."""

from dataclasses import dataclass
from typing import get_args

from surglake.extraction.fill import Filled
from surglake.facade.calls import PlainPath, call
from surglake.facade.failures import VideosFailed
from surglake.lake import Lake
from surglake_jobs.extract import Product, failures_of
from surglake_jobs.extract import extract as run
from surglake_schemas.errors import UsageError
from surglake_schemas.tables import GROUND_TRUTH


@dataclass(frozen=True)
class ExtractReport:
    """What an extraction computed.

    Attributes:
        dataset: Whose videos.
        tables: For each table that was filled: its `source`, and the ids `computed` and `unchanged`.
    """

    dataset: str
    tables: list[Filled]

    @property
    def failed(self) -> dict[str, str]:
        """By video id: why."""
        return failures_of(self.tables)

    def __repr__(self) -> str:
        return "\n".join(
            f"{t.table} from {t.source}: {len(t.computed)} videos computed, {len(t.unchanged)} up to date"
            for t in self.tables
        )


def extract(
    product: Product,
    *,
    lake: Lake | PlainPath | None = None,
    dataset: str | None = None,
    model: str | None = None,
    device: str | None = None,
    allow_failures: bool = False,
) -> ExtractReport:
    """Compute the features, masks or scene graphs that are missing or stale.

    Args:
        product: `features`, `masks` or `graphs`.
        lake: A `Lake`, a folder or `s3://bucket/prefix`. By default `SURGLAKE_LAKE`, or else `./lake`.
        dataset: Needed if the lake holds several.
        model: A backbone or segmenter, if there are several. For graphs, `ground_truth` uses labelled masks.
        device: `cpu`, `cuda`, `cuda:N` or `auto`. By default `SURGLAKE_DEVICE`, or else `auto`.
        allow_failures: Return the report even if some videos failed.

    Raises:
        VideosFailed: Some videos failed. All the others are done.
    """
    if product not in get_args(Product):
        raise UsageError(f"Cannot extract {product!r}: choose one of {', '.join(get_args(Product))}")
    with call(lake, device) as opened:
        dataset, bundle = opened.dataset(dataset).dataset, None
        from_truth = product == "graphs" and (model == GROUND_TRUTH or not (model or opened.frames(dataset)))
        if not from_truth:
            bundle = opened.models.choose(
                "backbone" if product == "features" else "segmenter", dataset, model
            )
        report = ExtractReport(dataset, run(opened, product, dataset, bundle))
    if report.failed and not allow_failures:
        raise VideosFailed([f"{video_id}: {why}" for video_id, why in report.failed.items()], report)
    return report
