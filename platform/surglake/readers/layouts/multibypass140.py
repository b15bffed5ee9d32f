"""MultiBypass140: `BBP01.mp4`, and `BBP01.mp4.json` with its phases and steps in milliseconds."""

from pydantic import BaseModel, Field

from surglake.readers.collection import Collection
from surglake.readers.folder import Folder
from surglake.readers.intervals import disjoint
from surglake.readers.layouts.json_labels import attach_json_labels
from surglake.readers.media import find_media
from surglake.readers.names import tidy
from surglake.readers.records import Annotation, Recording
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings

LABEL_FILES = r"([BS]BP\d+)(?:\.mp4)?\.json"
_SITES = {"B": "Bern", "S": "Strasbourg"}
_OUT_OF_BODY_ID, _SEVERE_EVENT_ID = 12, 13
_OVERLAY_PHASE_IDS = (_OUT_OF_BODY_ID, _SEVERE_EVENT_ID)
"""They are marked on top of the real phase."""


class _Segment(BaseModel):
    start: float = Field(ge=0, allow_inf_nan=False)
    end: float = Field(ge=0, allow_inf_nan=False)
    label_name: str = Field(pattern=r"\w")
    label_id: int


class _Document(BaseModel):
    phases: list[_Segment]
    steps: list[_Segment] = []


def matches(folder: Folder) -> bool:
    return bool(folder.matching(LABEL_FILES))


def read(folder: Folder, settings: IngestSettings) -> Collection:
    collection = find_media(folder, by_file_name=True)
    names: dict[int, str] = {}

    def attach(recording: Recording, document: _Document, file: str) -> None:
        segments = []
        for position, segment in enumerate(getattr(document, settings.label_level)):
            place = f"{file} {settings.label_level} {position}"
            if segment.end < segment.start:
                recording.problems.append(f"{place}: it ends before it starts")
            elif settings.label_level == "steps" or segment.label_id not in _OVERLAY_PHASE_IDS:
                names.setdefault(segment.label_id, tidy(segment.label_name))
                segments.append(
                    (Interval(segment.start / 1000, segment.end / 1000, tidy(segment.label_name)), place)
                )
        intervals, overlaps = disjoint(segments, slack=0.05)
        recording.problems += overlaps
        out_of_body, _ = disjoint(
            (
                (Interval(segment.start / 1000, segment.end / 1000), file)
                for segment in document.phases
                if segment.label_id == _OUT_OF_BODY_ID
            ),
            slack=0,
        )
        recording.phases = Annotation(file, intervals, out_of_body=out_of_body) if intervals else None
        recording.metadata["site"] = _SITES.get(recording.video_id[0].upper(), "")

    attach_json_labels(collection, folder, LABEL_FILES, _Document, attach)
    collection.phases = [names[label_id] for label_id in sorted(names)]
    return collection
