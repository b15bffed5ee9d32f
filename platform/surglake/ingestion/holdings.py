"""What the lake holds of one dataset as an ingest begins. Each table is read once, and only if needed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from surglake.ingestion.examination import MAKERS
from surglake.ingestion.origins import PHASES, TOOLS
from surglake.lake import Lake
from surglake.lake.samples import Stored
from surglake.readers.records import Recording
from surglake_schemas.records import Video
from surglake_schemas.tables import (
    ANNOTATOR_PHASES,
    FEATURES,
    FRAMES,
    MASKS,
    PHASE_LABELS,
    PHASE_TIMESTAMPS,
    TOOL_SPANS,
    SampleTable,
    Table,
)


@dataclass
class Holdings:
    lake: Lake
    dataset: str
    videos: Mapping[str, Video]

    @cached_property
    def samples(self) -> dict[str, dict[SampleTable, Stored]]:
        """By video: what each table has from an earlier ingest, and is still whole."""
        held: dict[str, dict[SampleTable, Stored]] = defaultdict(dict)
        for table in (FRAMES, MASKS, FEATURES):
            for video_id, rows in self.lake.samples.intact(table, self.dataset, MAKERS[table.name]).items():
                held[video_id][table] = rows
        return held

    @cached_property
    def corrected(self) -> set[str]:
        return self.lake.labels.corrected(self.dataset)

    @cached_property
    def labelled(self) -> dict[frozenset[str], set[str]]:
        """The videos that have such labels."""

        def ids(table: Table) -> set[str]:
            return set(self.lake.rows.read(table, dataset=self.dataset)["video_id"].unique().to_pylist())

        return {PHASES: ids(PHASE_LABELS), TOOLS: ids(TOOL_SPANS)}

    def has_samples(self, recording: Recording) -> bool:
        row, held = self.videos[recording.video_id], self.samples[recording.video_id]
        frames = held.get(FRAMES)
        return not (
            (row.max_short_side_px and (frames is None or frames.fingerprint != row.fingerprint))
            or (recording.masks and MASKS not in held)
            or (recording.features and FEATURES not in held)
        )

    def has_labels(self, recording: Recording) -> bool:
        lacks = self._lacks_labels(recording.video_id, recording.phases, recording.tools)
        return not lacks and not self._has_lost_labels

    def would_keep_labels(self, video_id: str, labels_left: frozenset[str]) -> bool:
        kept = (ids for parts, ids in self.labelled.items() if parts <= labels_left)
        return any(video_id in ids for ids in (self.corrected, self._tagged, self._annotated, *kept))

    @cached_property
    def _annotated(self) -> set[str]:
        rows = (
            self.lake.rows.read(table, dataset=self.dataset) for table in (ANNOTATOR_PHASES, PHASE_TIMESTAMPS)
        )
        return {video_id for found in rows for video_id in found["video_id"].unique().to_pylist()}

    @cached_property
    def _tagged(self) -> set[str]:
        return set(self.lake.tags.count(self.dataset))

    @cached_property
    def _has_lost_labels(self) -> bool:
        """If one video's are gone, others may be back at an earlier version, so all are read again."""
        ready = (row for row in self.videos.values() if row.status == "ready")
        return any(self._lacks_labels(row.video_id, row.phases_key, row.tools_key) for row in ready)

    def _lacks_labels(self, video_id: str, wants_phases: object, wants_tools: object) -> bool:
        return bool(
            (wants_phases and video_id not in self.labelled[PHASES] and video_id not in self.corrected)
            or (wants_tools and video_id not in self.labelled[TOOLS])
        )
