"""From a source folder to the lake: examine what changed, decode what is missing, commit video by video."""

from surglake.ingestion.pipeline import ingest
from surglake.ingestion.report import IngestReport

__all__ = ["IngestReport", "ingest"]
