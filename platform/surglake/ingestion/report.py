"""What an ingest did, or in a dry run would do."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from natsort import natsorted

Verdict = Literal["added", "updated", "unchanged", "erased"]
_GROUP_SIZE = 4
"""From this many up, messages that differ only in their video and their numbers are said once."""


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
    cleared: list[str] = field(default_factory=list)
    """They had failed, and their files have since left the source."""
    problems: list[str] = field(default_factory=list)
    """Errors that belong to no one video, such as labels for a video that is not there."""
    warnings: list[str] = field(default_factory=list)
    frames_written: int = 0

    def __post_init__(self) -> None:
        self._verdicts: dict[str, Verdict] = {}

    @property
    def ok(self) -> bool:
        return not self.failed and not self.problems

    def note(self, video_id: str, verdict: Verdict) -> None:
        """A later verdict on a video replaces an earlier one. `finish` lists them."""
        self._verdicts[video_id] = verdict
        self.failed.pop(video_id, None)

    def fail(self, video_id: str, why: str) -> None:
        self._verdicts.pop(video_id, None)
        self.failed[video_id] = why

    def warn(self, video_id: str, warning: str) -> None:
        self.warnings.append(f"{video_id}: {warning}")

    def finish(self) -> None:
        for video_id in natsorted(self._verdicts):
            getattr(self, self._verdicts[video_id]).append(video_id)
        self.warnings = list(dict.fromkeys(self.warnings))


def grouped(messages: Iterable[str]) -> list[str]:
    """For people: many messages of the form `name: text` that say the same, as one."""
    groups = defaultdict(list)
    for message in messages:
        name, _, text = message.partition(": ")
        groups[re.sub(r"[\d.]+", "0", text.replace(name, "")) or message].append((name, message))
    lines: list[str] = []
    for group in groups.values():
        names, whole = zip(*group, strict=True)
        if len(group) < _GROUP_SIZE:
            lines += whole
        else:
            more = ", ".join(names[1:_GROUP_SIZE]) + (", ..." if len(names) > _GROUP_SIZE else "")
            lines.append(f"{whole[0]} (likewise {len(names) - 1} more: {more})")
    return lines
