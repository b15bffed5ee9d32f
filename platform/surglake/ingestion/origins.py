"""Whether a stored video, or its labels, came from the source that is being read."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from surglake.ingestion.examination import VideoPlan
from surglake.readers.records import Recording
from surglake.storage import Location
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Video, fingerprint

PHASES, TOOLS = frozenset({"phases", "out_of_body"}), frozenset({"tools", "tool_spans"})
"""The fields of `Labels` that one label file gives."""


class Origins:
    def __init__(
        self, source: Location, folder: Location, stored: Mapping[str, Video], plans: Mapping[str, VideoPlan]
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

    def is_from_here(self, row: Video) -> bool:
        """From this source, or from a folder that it has left and whose other videos are mostly here."""
        if self.covers(row):
            return True
        if row.source is None and row.source_key is None:
            return False  # Format 1 kept no trace of a neutral id's folder.
        others, found = self._neighbours(row)
        return found > others / 2 and is_gone(row)

    def was_refilled(self, row: Video) -> bool:
        """Its folder held other videos too, and now holds none of them."""
        others, found = self._neighbours(row)
        return self.is_whole_folder and others > 0 and not found

    def _neighbours(self, row: Video) -> tuple[int, int]:
        """How many others came from its folder, and how many of those are here."""
        held, found = self._folders
        others, is_found = len(held[row.source_key]), row.video_id in found[row.source_key]
        return others - (row.video_id in held[row.source_key]), len(found[row.source_key]) - is_found

    @cached_property
    def _folders(self) -> tuple[dict[str | None, set[str]], dict[str | None, set[str]]]:
        """By folder: the videos that came from it, and those of them whose files are here."""
        here = {
            digest for plan in self._plans.values() if not plan.adds_to_stored for digest in plan.video.hashes
        }
        held, found = defaultdict(set), defaultdict(set)
        for row in self._stored.values():
            if row.status == "ready" and row.source_stamp:
                held[row.source_key].add(row.video_id)
                if row.content_hash in here:
                    found[row.source_key].add(row.video_id)
        return held, found

    def labels_to_leave(
        self, recording: Recording, row: Video | None, has_labels: bool, has_timestamps: bool
    ) -> frozenset[str]:
        """What the source does not give, it takes away only if it gave it and still has label files."""

        def stays(given: object, key: str | None) -> bool:
            return not given and not (has_labels and key == self._labels_key)

        phases = stays(recording.phases, row.phases_key if row else None)
        tools = stays(recording.tools, row.tools_key if row else None)
        left = (PHASES if phases else frozenset()) | (TOOLS if tools else frozenset())
        left -= {"out_of_body"} if recording.out_of_body else set()
        return left if has_timestamps else left | {"timestamps"}

    def marked(self, plan: VideoPlan, recording: Recording, row: Video | None) -> Video:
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
