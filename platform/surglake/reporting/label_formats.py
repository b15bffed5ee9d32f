"""The formats of `labels export`. Each gives the name and the text of its files."""

import json
import mimetypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from surglake.readers.exports import elan, label_studio
from surglake.readers.exports.note import NOTE_KEY, NOTES_FILE, Note, cholec80_file
from surglake.readers.exports.sheets import ANNOTATOR_COLUMN, PHASE_COLUMNS, TIMESTAMP_COLUMNS
from surglake.readers.exports.track import OUT_OF_BODY
from surglake.readers.folder import VIDEO_SUFFIXES
from surglake.readers.layouts.cholec80 import FPS
from surglake.readers.names import file_stem
from surglake.reporting.spreadsheet import csv_text
from surglake.storage import Location
from surglake.timeline import UNLABELLED, tool_presence
from surglake_schemas.records import Dataset, Interval, Labels, Video

Files = Iterator[tuple[str, str]]


class Labelled(NamedTuple):
    video: Video
    labels: Labels

    @property
    def segments(self) -> list[Interval]:
        """Its phases, and its marks of out of body."""
        return [*self.labels.phases, *(mark._replace(name=OUT_OF_BODY) for mark in self.labels.out_of_body)]

    @property
    def fps(self) -> float:
        """At which its frames are counted: constant, even if the video's own rate is not."""
        return round(self.video.native_fps or FPS, 3)

    @property
    def file_name(self) -> str:
        source = Location(self.video.source) if self.video.source else None
        return source.name if source and source.suffix in VIDEO_SUFFIXES else f"{self.video.video_id}.mp4"

    def note(self, annotator: str, rate: float, segments: Sequence[Interval]) -> Note:
        return Note(video=self.video.video_id, annotator=annotator, rate=rate, segments=list(segments))


def _csv(videos: Sequence[Labelled], _: Dataset, annotator: str) -> Files:
    header, whose = ([ANNOTATOR_COLUMN], [annotator]) if annotator else ([], [])
    if rows := [(each.video.video_id, *segment, *whose) for each in videos for segment in each.segments]:
        yield "labels.csv", csv_text([(*PHASE_COLUMNS, *header), *rows])
    if rows := [(each.video.video_id, *moment[1:]) for each in videos for moment in each.labels.timestamps]:
        yield "timestamps.csv", csv_text([TIMESTAMP_COLUMNS, *rows])


def _cholec80(videos: Sequence[Labelled], dataset: Dataset, annotator: str) -> Files:
    """Other people's scripts take every row for the truth, so a model's segments are only in the notes."""
    notes = [each.note(annotator, each.fps, each.labels.phases) for each in videos]
    for (video, labels), note in zip(videos, notes, strict=True):
        names = np.full(note.tick(video.duration_s or 0), "", object)
        for first, after, interval in note.written():
            names[first:after] = "" if interval.origin == "model" else interval.name
        if names.any():
            yield (
                cholec80_file(video.video_id, "phase"),
                csv_text([("Frame", "Phase"), *enumerate(names)], "\t"),
            )
        seconds = np.arange(video.duration_s or 0)
        presence = tool_presence(labels, seconds, dataset.tools).astype(int)
        if dataset.tools and (known := np.flatnonzero((presence != UNLABELLED).all(axis=1))).size:
            rows = ((round(second * note.rate), *presence[second].tolist()) for second in known.tolist())
            yield cholec80_file(video.video_id, "tool"), csv_text([("Frame", *dataset.tools), *rows], "\t")
    yield NOTES_FILE, json.dumps([note.model_dump() for note in notes])


def _elan(videos: Sequence[Labelled], dataset: Dataset, annotator: str) -> Files:
    for each in videos:
        yield f"{file_stem(each.video.video_id)}.eaf", _xml(_elan_document(each, dataset, annotator))


def _elan_document(each: Labelled, dataset: Dataset, annotator: str) -> Element:
    schema = {
        "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
        "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
    }
    date, note = datetime.now(UTC).isoformat(timespec="seconds"), each.note(annotator, 1000, each.segments)
    root = Element("ANNOTATION_DOCUMENT", schema, AUTHOR="", DATE=date, FORMAT="3.0", VERSION="3.0")
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    media, kind = quote(each.file_name), mimetypes.guess_type(each.file_name)[0] or "video/*"
    SubElement(
        header,
        "MEDIA_DESCRIPTOR",
        MEDIA_URL=f"file:///{media}",
        MIME_TYPE=kind,
        RELATIVE_MEDIA_URL=f"./{media}",
    )
    written = note.written()
    SubElement(header, "PROPERTY", NAME=NOTE_KEY).text = note.model_dump_json()
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(written))
    order = SubElement(root, "TIME_ORDER")
    for time_ms, slot in sorted(
        (ticks[edge], 2 * n + edge) for n, ticks in enumerate(written) for edge in (0, 1)
    ):
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=f"ts{slot + 1}", TIME_VALUE=str(time_ms))
    whose = {"ANNOTATOR": annotator} if annotator else {}
    tiers = {
        title: SubElement(root, "TIER", whose, LINGUISTIC_TYPE_REF="phase", TIER_ID=title)
        for title in (elan.PHASES_TIER, elan.UNCONFIRMED_TIER, elan.OUT_OF_BODY_TIER)
    }
    for n, (_, _, interval) in enumerate(written):
        title = elan.UNCONFIRMED_TIER if interval.origin == "model" else elan.PHASES_TIER
        tier = tiers[elan.OUT_OF_BODY_TIER if interval.name == OUT_OF_BODY else title]
        slots = {"TIME_SLOT_REF1": f"ts{2 * n + 1}", "TIME_SLOT_REF2": f"ts{2 * n + 2}"}
        aligned = SubElement(
            SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", slots, ANNOTATION_ID=f"a{n + 1}"
        )
        SubElement(aligned, "ANNOTATION_VALUE").text = interval.name
    vocabulary = {"CONTROLLED_VOCABULARY_REF": "phases"} if dataset.phases else {}
    SubElement(root, "LINGUISTIC_TYPE", vocabulary, LINGUISTIC_TYPE_ID="phase", TIME_ALIGNABLE="true")
    SubElement(root, "LANGUAGE", LANG_ID="und")
    choices = SubElement(root, "CONTROLLED_VOCABULARY", CV_ID="phases")
    for n, name in enumerate([*dataset.phases, OUT_OF_BODY]):
        SubElement(
            SubElement(choices, "CV_ENTRY_ML", CVE_ID=f"c{n}"), "CVE_VALUE", LANG_REF="und"
        ).text = name
    return root


def _label_studio(videos: Sequence[Labelled], dataset: Dataset, annotator: str) -> Files:
    tasks = []
    for each in videos:
        note = each.note(annotator, each.fps, each.segments)
        results = [
            {
                "id": f"s{n}",
                "type": "timelinelabels",
                "from_name": label_studio.CONTROL,
                "to_name": "video",
                "origin": "prediction" if interval.origin == "model" else "manual",
                "value": {"ranges": [{"start": first + 1, "end": after}], "timelinelabels": [interval.name]},
            }
            for n, (first, after, interval) in enumerate(note.written())
        ]
        url = f"/data/local-files/?d={quote(each.file_name)}"
        data = {"video": url, "fps": note.rate, NOTE_KEY: note.model_dump_json()}
        tasks.append({"data": data, "annotations": [{"result": results}] if results else []})
    yield "tasks.json", json.dumps(tasks, indent=1)
    view = Element("View")
    control = SubElement(view, "TimelineLabels", name=label_studio.CONTROL, toName="video")
    for name in [*dataset.phases, OUT_OF_BODY]:
        SubElement(control, "Label", value=name)
    SubElement(view, "Video", name="video", value="$video", frameRate="$fps")
    yield "interface.html", _xml(view).partition("\n")[2]


def _xml(root: Element) -> str:
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


@dataclass(frozen=True)
class Format:
    write: Callable[[Sequence[Labelled], Dataset, str], Files]
    parts: tuple[str, ...]
    """The fields of `Labels` that it has a place for."""
    is_for_labelling: bool = False

    def holds(self, labels: Labels) -> bool:
        return self.is_for_labelling or any(getattr(labels, part) for part in self.parts)


FORMATS = {
    "csv": Format(_csv, ("phases", "out_of_body", "timestamps")),
    "cholec80": Format(_cholec80, ("phases", "tool_spans")),
    "elan": Format(_elan, ("phases", "out_of_body"), is_for_labelling=True),
    "label-studio": Format(_label_studio, ("phases", "out_of_body"), is_for_labelling=True),
}
