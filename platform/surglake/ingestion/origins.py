"""Whether a stored video, or its labels, came from the source that is being read."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from surglake.ingestion.examination import Plan
from surglake.readers.records import Recording
from surglake.storage import Location
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Video, fingerprint

PHASES, TOOLS = frozenset({"phases"}), frozenset({"tools", "tool_spans"})
"""The fields of `Labels` that one label file gives."""


class Origins:
    def __init__(
        self, source: Location, folder: Location, stored: Mapping[str, Video], plans: Mapping[str, Plan]
    ) -> None:
        """`source` is `folder`, or one file in it."""
        self._source, self._stored, self._plans = source, stored, plans
        self.is_whole_folder = source == folder
        self._folder_key, self._labels_key = fingerprint(folder.uri), fingerprint(source.uri)

    def covers(self, row: Video) -> bool:
        """Whether the source's listing would show the row's file if it were still there."""
        if row.source is not None:
            return f"{row.source}/".startswith(f"{self._source}/")
        return self.is_whole_folder and row.source_key == self._folder_key

    def has_moved_here(self, row: Video) -> bool:
        """Its file is no longer where it was, and most of the other videos of its folder are here."""
        others, found = self._neighbours(row)
        return found > others / 2 and is_gone(row)

    def was_refilled(self, row: Video) -> bool:
        """Its folder held other videos too, and now holds none of them."""
        others, found = self._neighbours(row)
        return self.is_whole_folder and others > 0 and not found

    def _neighbours(self, row: Video) -> tuple[int, int]:
        """How many others came from the folder of a video that has changed, and how many are here."""
        held, found = self._counts
        return held[row.source_key] - (row.status == "ready"), found[row.source_key]

    @cached_property
    def _counts(self) -> tuple[Counter[str | None], Counter[str | None]]:
        rows = [row for row in self._stored.values() if row.status == "ready" and row.source_stamp]
        here = {plan.video.content_hash for plan in self._plans.values() if not plan.adds_to_stored}
        return (
            Counter(row.source_key for row in rows),
            Counter(row.source_key for row in rows if row.content_hash in here),
        )

    def labels_to_leave(self, recording: Recording, row: Video | None, has_labels: bool) -> frozenset[str]:
        """What the source does not give, it takes away only if it gave it and still has label files."""

        def stays(given: object, key: str | None) -> bool:
            return not given and not (has_labels and key == self._labels_key)

        phases = stays(recording.phases, row.phases_key if row else None)
        tools = stays(recording.tools, row.tools_key if row else None)
        return (PHASES if phases else frozenset()) | (TOOLS if tools else frozenset())

    def marked(self, plan: Plan, recording: Recording, row: Video | None) -> Video:
        """The plan's video, saying where it and its labels come from."""

        def key(part: str, given: object, old: str | None) -> str | None:
            if plan.labels is not None and part not in plan.labels_left:
                return self._labels_key if getattr(plan.labels, part) else None
            # Labels that are not read again have the key of the folder before it moved, or none yet.
            is_ours = old is None or (row is not None and old == row.source_key and self.is_whole_folder)
            return self._labels_key if given and is_ours and plan.video.status == "ready" else old

        return replace(
            plan.video,
            source_key=row.source_key if row and plan.adds_to_stored else self._folder_key,
            phases_key=key("phases", recording.phases, row.phases_key if row else None),
            tools_key=key("tool_spans", recording.tools, row.tools_key if row else None),
        )


def is_gone(row: Video) -> bool:
    """From where it was ingested. A neutral id hides where that was, so it counts as gone."""
    if row.source is None:
        return True
    try:
        return not Location(row.source).exists()
    except (SurglakeError, OSError):  # A bucket that is out of reach may still hold it.
        return False
