"""`surglake.ingest`."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from surglake.facade.calls import PlainPath, call, overrides_of
from surglake.facade.failures import VideosFailed
from surglake.ingestion.report import IngestReport, grouped
from surglake.lake import Lake
from surglake.storage import Location
from surglake_jobs.ingest import ingest as run
from surglake_schemas.settings.base import given, resolve
from surglake_schemas.settings.ingest import IngestSettings


def ingest(
    path: PlainPath,
    *,
    lake: Lake | PlainPath | None = None,
    dataset: str | None = None,
    fps: float | None = None,
    source_fps: float | None = None,
    replace: str | Sequence[str] = (),
    neutral_ids: PlainPath | None = None,
    keep_column: str | Sequence[str] = (),
    dry_run: bool = False,
    settings: Mapping[str, Any] | None = None,
    config: PlainPath | None = None,
    allow_failures: bool = False,
) -> IngestReport:
    """Detect a folder's layout, check it, and load the videos and labels that are new or changed.

    Args:
        path: A folder, one video, or `s3://bucket/prefix`.
        lake: A `Lake`, a folder or `s3://bucket/prefix`. By default `SURGLAKE_LAKE`, or else `./lake`.
        dataset: Its name in the lake. By default, the folder's name.
        fps: Samples per second. By default 1, or the rate of the dataset's earlier videos.
        source_fps: The rate at which the label files' frame numbers count, if they come with none.
        replace: Ids whose stored video may give way to other footage.
        neutral_ids: A CSV file outside the lake, which is made if need be. Random ids are stored in place of
            file names and patient ids, and this file is their key. The dataset remembers where it is.
        keep_column: Columns of `videos.csv` to store although they may identify a patient.
        dry_run: Find every problem, and load nothing.
        settings: Ingest settings by name, such as `{"split": "40/40"}`. They win over `config`.
        config: A TOML file of settings.
        allow_failures: Return the report even if some videos failed.

    Returns:
        Which videos were added, updated or left as they were, and every warning.

    Raises:
        VideosFailed: Some videos or label files could not be read. All the others are loaded.
    """
    replaced = [replace] if isinstance(replace, str) else list(replace)
    columns = [keep_column] if isinstance(keep_column, str) else list(keep_column)
    options = given(
        fps=fps,
        source_fps=source_fps,
        replace=replaced or None,
        neutral_ids=None if neutral_ids is None else str(neutral_ids),
        keep_columns=columns or None,
    )
    chosen = resolve(IngestSettings, overrides_of(config, settings), options)
    with call(lake) as opened:
        report = run(opened, Location.of(path), dataset, chosen, dry_run)
    _log_problems(report)
    if report.failures and not allow_failures:
        raise VideosFailed(report.failures, report)
    return report


def _log_problems(report: IngestReport) -> None:
    failed = (f"{video_id}: {why}" for video_id, why in report.failed.items())
    kinds = {"Note": report.notices, "Warning": report.warnings, "Error": report.problems, "Failed": failed}
    lines = [f"{kind}: {line}" for kind, messages in kinds.items() for line in grouped(messages)]
    for line in lines:
        logging.getLogger("surglake").warning("%s", "".join(c if c.isprintable() else " " for c in line))
