"""Tracks meet their recordings: as phases, an annotator's phases, timestamps, or marks of out of body."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from surglake.readers.collection import Collection
from surglake.readers.exports.finding import Exports
from surglake.readers.exports.note import Note
from surglake.readers.exports.overlaps import resolved
from surglake.readers.exports.track import OUT_OF_BODY, Track
from surglake.readers.folder import Entry, Folder
from surglake.readers.label_files import video_named_by
from surglake.readers.layouts.cholec80 import read_tools
from surglake.readers.layouts.frame_labels import attach_frame_labels
from surglake.readers.names import fold, tidy
from surglake.readers.records import Annotation, Recording
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings

_SAYS_OUT_OF_BODY = re.compile(r"(endoscope|scope|camera)?(is)?(out(side)?(of)?(the)?(body|patient)|oob)")
_LEAST_SHARE_OF_FRAMES = 0.05
"""Tags on fewer of a video's frames mark events, such as a flush of water."""


def attach_exports(
    collection: Collection,
    folder: Folder,
    exports: Exports,
    settings: IngestSettings,
    known_phases: Sequence[str],
) -> None:
    for entry, why in exports.broken.items():
        # Going on without it would strip the labels from videos that it may name.
        if not (recording := collection.find(video_named_by(entry, collection))):
            raise SurglakeError(why)
        recording.problems.append(why)
    phase_files = {entry: video for (video, kind), entry in exports.noted_files.items() if kind == "phase"}
    attach_frame_labels(collection, folder, phase_files, None, settings)
    for note in (note for notes in exports.notes.values() for note in notes):
        if recording := collection.to_label(note.video):
            _apply_note(recording, note, exports.noted_files.get((note.video, "tool")))
    by_video: dict[str, list[Track]] = defaultdict(list)
    for entry, tracks in exports.tracks.items():
        for track in tracks:
            if not (track.annotation.intervals or track.problems or track.warnings):
                continue
            if recording := _owner(collection, folder, entry, track):
                by_video[recording.video_id].append(track)
    known = {fold(name) for name in (*known_phases, *collection.phases, *settings.phase_names)}
    for video_id, tracks in by_video.items():
        _Attachment(collection.recordings[video_id], settings, known).run(tracks)


def _owner(collection: Collection, folder: Folder, entry: Entry, track: Track) -> Recording | None:
    """A path is that of the annotator's machine, so its folders count only if they tell two videos apart."""
    paths = [name.replace("\\", "/") for name in track.videos]
    of_file = video_named_by(entry, collection)
    names = [
        name for path in paths for name in (path, path if track.is_literal else PurePosixPath(path).name)
    ]
    # One file for many videos must not hand those that are missing to the one that it is named after.
    names += [of_file] if of_file and (not names or entry.suffix in (".anvil", ".eaf", ".xml")) else []
    recording = next(filter(None, map(collection.find, names)), None)
    if (
        recording is None
        and not paths
        and len(collection.recordings) == 1
        and collection.has_media
        and not of_file
    ):
        [recording] = collection.recordings.values()
    stored = next((name for name in names if collection.has_left(name)), None)
    if recording is None and not collection.has_media:
        own = names[1 if paths else 0] if names else folder.root.name
        recording = collection.to_label(next(iter(collection.stored.find(stored))) if stored else own)
    if recording is None and stored:
        collection.warnings.append(f"{stored}: it has left the folder, and keeps its stored labels")
    elif recording is None:
        name = names[1 if paths else 0] if names else entry.path.stem
        ids = [candidate.video_id for candidate in collection.candidates(name)]
        problem = f"{track.annotation.file}: {name!r} "
        problem += f"could be {' or '.join(ids)}" if ids else "is not among the videos"
        collection.problems += [problem] * (problem not in collection.problems[-1:])
    elif collection.has_media and any(
        collection.find(PurePosixPath(p.replace("\\", "/")).name) is not recording for p in track.parts
    ):
        track.problems.append(
            f"{track.annotation.file} plays several files as one video: join them in videos.csv"
        )
    elif len(recording.videos) > max(len(track.parts), 1) and fold(recording.video_id) not in map(
        fold, names
    ):
        track.problems.append(
            f"{track.annotation.file} labels one file of several: give times from the first file's start"
        )
    return recording


def _apply_note(recording: Recording, note: Note, tool_file: Entry | None) -> None:
    """Cholec80's files count frames at the note's rate, and leave a model's segments blank."""
    recording.source_fps = note.rate
    if isinstance(tools := tool_file and read_tools(tool_file), str):
        recording.problems.append(tools)
    else:
        recording.tools = tools or recording.tools
    read = recording.phases or Annotation(note.video, (), in_frames=True)
    if not read.in_frames:
        return
    seconds = (
        i._replace(start_s=i.start_s / note.rate, end_s=i.end_s / note.rate)
        for i in read.intervals
        if i.end_s < math.inf
    )
    exact = Annotation(read.file, tuple(note.applied(seconds, hides_unconfirmed=True)))
    recording.phases = exact if exact.intervals else None
    if note.annotator and recording.phases:
        recording.annotators[note.annotator], recording.is_unanimous = exact, True


class _Attachment:
    def __init__(self, recording: Recording, settings: IngestSettings, known_phases: set[str]) -> None:
        self.recording, self.settings, self.known_phases = recording, settings, known_phases

    def run(self, tracks: list[Track]) -> None:
        recording, by_file = self.recording, defaultdict(list)
        for track in tracks:
            recording.stated_frames = recording.stated_frames or track.frame_count
            if (rest := self._without_marks(track)).annotation.intervals:
                by_file[track.annotation.file].append(rest)
            recording.problems += track.problems
            recording.warnings += track.warnings
        chosen = [track for own in by_file.values() for track in self._chosen(own)]
        points = [track for track in chosen if _is_points(track)]
        for track in (track for track in chosen if not _is_points(track)):
            self._add_phases(track)
        has_phases = bool(recording.phases or recording.annotators)
        for track in points:
            self._add_points(track, has_phases)
        self._settle()
        recording.problems[:], recording.warnings[:] = (
            dict.fromkeys(recording.problems),
            dict.fromkeys(recording.warnings),
        )

    def _without_marks(self, track: Track) -> Track:
        """Stretches that are marked as out of body lie on top of the phases, whoever marked them."""

        def is_mark(name: str) -> bool:
            sounds_so = _SAYS_OUT_OF_BODY.fullmatch(fold(name)) and fold(name) not in self.known_phases
            return name == OUT_OF_BODY or (bool(sounds_so) and not track.is_literal)

        annotation, held = track.annotation, self.recording.out_of_body
        names = {i.name for i in annotation.intervals if is_mark(i.name) or is_mark(track.title)}
        if not names:
            return track
        # The judge learns from these, and so from no model's.
        marks = [i._replace(name="") for i in annotation.intervals if i.name in names and i.origin != "model"]
        if held and (held.in_frames, held.first_frame) != (annotation.in_frames, annotation.first_frame):
            self.recording.problems.append(
                f"{held.file} and {annotation.file} both mark out of body: keep one"
            )
        elif stretches := [i for i in (*marks, *(held.intervals if held else ())) if i.start_s < i.end_s]:
            self.recording.out_of_body = replace(annotation, intervals=tuple(resolved(stretches, 0)[0]))
        return _with(track, (i for i in annotation.intervals if i.name not in names))

    def _chosen(self, tracks: list[Track]) -> list[Track]:
        """Those of one file that hold phases: one for each annotator."""
        file, wanted = tracks[0].annotation.file, self.settings.label_track
        titles = list(dict.fromkeys(track.title for track in tracks))
        levels = ("phase", "step") if self.settings.label_level == "phases" else ("step", "phase")
        if wanted and any(titles):
            kept = [title for title in titles if fold(title) == fold(wanted)]
        else:
            named = ([title for title in titles if level in fold(title)] for level in levels)
            kept = next(filter(None, named), titles)
        chosen = [track for track in tracks if track.title in kept]
        if not kept or len({(t.annotator, t.title) for t in chosen}) > len({t.annotator for t in chosen}):
            shown = ", ".join(map(repr, (kept or titles)[:10]))
            self.recording.problems.append(
                f"{file} has the tracks {shown}: say which holds the phases, as in the setting "
                f"`label_track={(kept or titles)[0]}`"
            )
            return []
        if (others := [title for title in titles if title not in kept]) and not wanted:
            self.recording.warnings.append(
                f"{file}: the track {kept[0]!r} was read, and not {', '.join(map(repr, others[:10]))}"
            )
        return chosen

    def _add_phases(self, track: Track) -> None:
        recording, file, given = self.recording, track.annotation.file, track.annotation.intervals
        spans = [interval for interval in given if interval.start_s < interval.end_s]
        if points := len(given) - len(spans):
            recording.warnings.append(f"{file}: {points} single moments among its segments were left out")
        if track.frame_count and not self.settings.partial_labels:
            names = sorted({interval.name for interval in spans})
            if _length(spans) < _LEAST_SHARE_OF_FRAMES * track.frame_count and self.known_phases.isdisjoint(
                map(fold, names)
            ):
                recording.warnings.append(
                    f"{file}: the tags {', '.join(map(repr, names[:10]))} were left out: they are on "
                    "too few frames to be phases. If they are, give the setting `partial_labels=true`"
                )
                return
        if self.settings.accept_predictions:
            spans = [i._replace(origin="file") if i.origin == "model" else i for i in spans]
        elif (guesses := sum(i.origin == "model" for i in spans)) and not track.is_literal:
            recording.warnings.append(
                f"{file}: {guesses} segments are a model's, and so are unconfirmed. If a person has "
                "checked them, give the setting `accept_predictions=true`"
            )
        kept, contested = resolved(spans, track.slack)
        if contested:
            first, unit = contested[0], "frames" if track.annotation.in_frames else "s"
            overlap = f"{file}: {first.name} overlap from {first.start_s:g} to {first.end_s:g} {unit}"
            overlap += f", as do {len(contested) - 1} more" if len(contested) > 1 else ""
            if _length(contested) > _length(kept):
                recording.problems.append(f"{overlap}. Most of it has two labels: keep only the phases")
                return
            recording.warnings.append(f"{overlap}. What has two phases was left unlabelled")
        self._keep(_with(track, kept))

    def _keep(self, track: Track) -> None:
        recording, new = self.recording, track.annotation
        name = next(
            (n for n in recording.annotators if fold(n) == fold(track.annotator)), tidy(track.annotator)
        )
        earlier = recording.annotators.get(name) if name else recording.phases
        if earlier and earlier.intervals != new.intervals:
            files = " and ".join(dict.fromkeys([earlier.file, new.file]))
            remedy = f"keep one of {name}'s" if name else "keep one, or name the annotator of each"
            recording.problems.append(f"it is labelled in two ways by {files}: {remedy}")
        elif name:
            recording.annotators[name] = new
        else:
            recording.phases = new

    def _add_points(self, track: Track, has_phases: bool) -> None:
        recording, annotation = self.recording, track.annotation
        moments = sorted({i._replace(end_s=i.start_s) for i in annotation.intervals if i.origin != "model"})
        meaning = track.points or self.settings.label_points
        if meaning == "starts":
            ends = [*(moment.start_s for moment in moments[1:]), math.inf]
            starts = _with(track, (i._replace(end_s=end) for i, end in zip(moments, ends, strict=False)))
            self._add_phases(
                replace(starts, annotation=replace(starts.annotation, step=None), frame_count=None)
            )
        elif meaning == "timestamps":
            held = recording.timestamps or replace(annotation, intervals=(), step=None)
            moments = sorted({*held.intervals, *moments})
            if held.in_frames != annotation.in_frames:
                recording.problems.append(f"{held.file} and {annotation.file} both give timestamps: keep one")
            elif len({i.start_s for i in moments}) < len({i[1:3] for i in moments}):
                recording.problems.append(f"{annotation.file} gives one moment two phases")
            elif moments:
                recording.timestamps = replace(held, intervals=tuple(moments))
        else:
            (recording.warnings if has_phases and not track.is_literal else recording.problems).append(
                f"{annotation.file} marks single moments, which were not read. If the phases start there, "
                "give the setting `label_points=starts`; if they lie somewhere inside each phase, give "
                "the setting `label_points=timestamps`"
            )

    def _settle(self) -> None:
        """What one annotator says, or all alike, is the truth. Where they differ, a person decides."""
        recording = self.recording
        if recording.phases or not recording.annotators:
            return
        first, *others = recording.annotators.values()
        if all(other.intervals == first.intervals for other in others):
            recording.phases, recording.is_unanimous = first, True


def _is_points(track: Track) -> bool:
    """A tag on a frame lasts one step, so tags are points if none has a neighbour, and they are few."""
    annotation = track.annotation
    longest = (annotation.step or 0) if track.frame_count else 0
    is_dense = _length(annotation.intervals) > (track.frame_count or 0) / 2
    return not is_dense and all(i.end_s - i.start_s <= longest for i in annotation.intervals)


def _with(track: Track, intervals: Iterable[Interval]) -> Track:
    return replace(track, annotation=replace(track.annotation, intervals=tuple(intervals)))


def _length(intervals: Iterable[Interval]) -> float:
    return sum(interval.end_s - interval.start_s for interval in intervals)
