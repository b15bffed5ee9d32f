"""What an ingest did, or in a dry run would do."""

from dataclasses import dataclass, field


@dataclass
class IngestReport:
    dataset: str
    layout: str
    dry_run: bool = False
    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    """Their pixels, labels, split or metadata changed."""
    unchanged: list[str] = field(default_factory=list)
    erased: list[str] = field(default_factory=list)
    """Left out, because they were erased from this lake."""
    failed: dict[str, str] = field(default_factory=dict)
    """By video id: why."""
    problems: list[str] = field(default_factory=list)
    """Errors that belong to no one video, such as labels for a video that is not there."""
    warnings: list[str] = field(default_factory=list)
    frames_written: int = 0

    @property
    def ok(self) -> bool:
        return not self.failed and not self.problems
