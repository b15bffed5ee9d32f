"""What an ingest did, or in a dry run would do."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from natsort import natsorted

Verdict = Literal["added", "updated", "unchanged", "erased"]
_SHOWN_IDS = 8
_GROUP_SIZE = 4
"""From this many up, messages that differ only in their video and their numbers are said once."""


@dataclass
class IngestReport:
    """What an ingest did, or in a dry run would do.

    Attributes:
        dataset: Its name in the lake.
        layout: The layout that was detected.
        added: Ids of the new videos.
        updated: Those whose pixels, labels, split or metadata changed.
        unchanged: Those that needed no work.
        erased: Those left out, because they were erased from this lake.
        failed: By video id: why.
        cleared: Those that had failed, and whose files have since left the source.
        problems: Errors that belong to no one video, such as labels for a video that is not there.
        warnings: What was loaded, but deserves a look.
        notices: What is stored of the patients, and what was kept out.
        tags_changed: How many frames gained, changed or lost tool tags.
    """

    dataset: str
    layout: str
    dry_run: bool = False
    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    erased: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    cleared: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    frames_written: int = 0
    notices: list[str] = field(default_factory=list)
    tags_changed: int = 0

    def __post_init__(self) -> None:
        self._verdicts: dict[str, Verdict] = {}

    @property
    def ok(self) -> bool:
        return not self.failed and not self.problems

    @property
    def failures(self) -> list[str]:
        """One line for each problem and each failed video."""
        return [*self.problems, *(f"{video_id}: {why}" for video_id, why in self.failed.items())]

    def __repr__(self) -> str:
        lines = [f"Dataset {self.dataset} ({self.layout} layout){', dry run' if self.dry_run else ''}"]
        groups = {
            "to add" if self.dry_run else "added": self.added,
            "to update" if self.dry_run else "updated": self.updated,
            "unchanged": self.unchanged,
            "erased, left out": self.erased,
            "failed": list(self.failed),
            "had failed, and left the source": self.cleared,
        }
        for what, ids in groups.items():
            if ids:
                more = ", ..." if len(ids) > _SHOWN_IDS else ""
                lines.append(f"  {len(ids)} {what}: {', '.join(ids[:_SHOWN_IDS])}{more}")
        if self.tags_changed:
            lines.append(f"  {self.tags_changed} frames with new tool tags")
        return "\n".join(lines)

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
