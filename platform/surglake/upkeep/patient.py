"""All that a lake holds of one patient: videos in every dataset, recordings of streams, and uploads."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from surglake.lake import Lake, served
from surglake.readers.id_key import name_key
from surglake.readers.names import without_video_suffix
from surglake.readers.sheets.personal_columns import kind_of_title
from surglake.storage import Location
from surglake.upkeep.patient_links import Link, files_naming, read_links
from surglake.upkeep.receipts import patient_mark, when_erased
from surglake.upkeep.spellings import is_telling, pattern_of
from surglake.upkeep.subject import Subject, VideoName, past_rows, subject_of
from surglake_schemas.errors import UsageError
from surglake_schemas.http import LIVE_DATASET
from surglake_schemas.records import PSEUDONYM_PREFIX, Video, patient_key, video_key


def find_patient(
    lake: Lake, patient: str, dataset: str | None = None, keys: Sequence[Location] = ()
) -> Subject:
    """Who is to be erased, and all that is theirs.

    Args:
        lake: Where to look.
        patient: Their id in the lake, or their id, number or name in a key or in `videos.csv`.
        dataset: Look in no other. Recordings and uploads are always looked through.
        keys: Keys that have moved since their ingest, or the `videos.csv` that was ingested.

    Returns:
        If they were erased before and nothing of theirs has come since, it has no videos, and says when.
    """
    if not re.search(r"[^\W_]", patient):
        raise UsageError("Give the patient's id")
    scope = (lake.dataset(dataset).dataset, LIVE_DATASET) if dataset else None
    past = past_rows(lake)
    current = {(video.dataset, video.video_id): video for video in lake.videos(status=None)}
    # An erasure that broke off has left its videos only in old versions.
    known = [*current.values(), *(row for name, rows in past.items() if name not in current for row in rows)]
    links = read_links(lake, [video for video in known if not scope or video.dataset in scope], keys)
    if links.unread and not patient.startswith(PSEUDONYM_PREFIX):
        raise UsageError(
            f"The patients of {', '.join(links.unread)} have pseudonyms, and their key is not at hand. "
            "Give its place, or that of their videos.csv, as the option `neutral_ids`; or name one dataset "
            "with the option `dataset`"
        )
    links.rows = [row for row in links.rows if not scope or row.video[0] in scope]
    person = _Person(patient, links.of(patient))
    names = {
        name
        for name, rows in past.items()
        if name[0] != LIVE_DATASET and (not scope or name[0] in scope) and person.has(current.get(name), rows)
    }
    is_theirs = person.sender_test(
        [video_id for _, video_id in names],
        [video_id for home, video_id in current.keys() - names if home != LIVE_DATASET],
        [row.identity.name for row in links.rows if row.pseudonym not in person.ids],
    )
    uploads = [note for note in served.upload_notes(lake.root).values() if is_theirs(note)]
    hashes = {note["content_hash"] for note in uploads}
    names |= {name for name, video in current.items() if video.content_hash in hashes}
    recordings = [
        *({"name": v.video_id, "patient": v.patient or ""} for v in known if v.dataset == LIVE_DATASET),
        *map(served.recording_note, served.running_recordings(lake.root)),
    ]
    names |= {(LIVE_DATASET, note["name"]) for note in recordings if note.get("name") and is_theirs(note)}

    subject = Subject.joined([subject_of(lake, name, past, current) for name in sorted(names)])
    stored = {current[name].patient or "" for name in names & current.keys() if name[0] != LIVE_DATASET}
    pseudonyms = {row.pseudonym for row in person.links}
    subject = replace(
        subject,
        hashes=sorted({*subject.hashes, *hashes}),
        sources=sorted({*subject.sources, *(row.source for row in person.links if row.source)}),
        patients=sorted(({*stored, *pseudonyms} - {""}) or {patient}),
        identifiers=sorted(filter(is_telling, {*person.ids, *person.names})),
        file_names=sorted(person.file_names),
        birth_dates=sorted({row.identity.born for row in person.links} - {""}),
        key_files=files_naming(person.links, known),
    )
    if names or uploads:
        return subject
    marks = [*map(patient_mark, subject.patients), *(video_key(*row.video) for row in person.links)]
    if when := when_erased(lake, marks):
        return replace(subject, erased_before=when)
    raise UsageError(
        f"{lake.root} holds nothing of a patient {patient!r}, and has erased no such patient. If ingest left "
        "that id out, give the videos.csv that has it as the option `neutral_ids`"
    )


@dataclass
class _Person:
    asked: str
    links: list[Link]

    @cached_property
    def ids(self) -> set[str]:
        found = (i for row in self.links for i in (row.pseudonym, row.identity.patient, row.identity.number))
        return {self.asked, *found} - {""}

    @cached_property
    def names(self) -> set[str]:
        """With the family name first, and last."""
        spellings = (re.findall(r"[^\W\d_]+", row.identity.name) for row in self.links)
        return {" ".join(turn) for words in spellings if len(words) > 1 for turn in _turns(words)}

    @cached_property
    def file_names(self) -> set[str]:
        return {name for row in self.links for name in row.names if name}

    def has(self, now: Video | None, rows: Sequence[Video]) -> bool:
        """Of one id's current row and its past ones. A patient who was named by mistake does not count."""
        name = rows[0].dataset, rows[0].video_id
        if now and any(kind_of_title(k) == "number" and self._is(v, name) for k, v in now.metadata.items()):
            return True
        if now and now.patient:
            return self._is(now.patient, name)
        same = (row for row in rows if now is None or row.content_hash == now.content_hash)
        if named := [row.patient for row in same if row.patient]:
            return any(self._is(patient, name) for patient in named)
        return name in self._videos or bool(self._in_names.search(name[1]))

    def sender_test(
        self, video_ids: Iterable[str], others_ids: Iterable[str], others_names: Iterable[str]
    ) -> Callable[[Mapping[str, str]], bool]:
        """For a recording or an upload: by the patient whom its sender named, or else by what it is called.

        What other patients and their videos are called too decides nothing.
        """
        shared = set(map(name_key, (*others_ids, *others_names)))
        titles = set(map(name_key, (*self.ids, *self.file_names, *video_ids))) - shared - {""}
        names = pattern_of(name for name in self.names if name_key(name) not in shared)

        def is_theirs(note: Mapping[str, str]) -> bool:
            if note.get("patient"):
                return patient_key(note["patient"]) in map(patient_key, self.ids)
            title = without_video_suffix(note.get("name") or "")
            texts = title, note.get("room") or ""
            return name_key(title) in titles or any(
                p.search(t) for p in (self._in_names, names) for t in texts
            )

        return is_theirs

    def _is(self, stored: str, name: VideoName) -> bool:
        """A study's own id for them, which only a key gave, may be another patient's in another dataset."""
        return patient_key(stored) in self._keys or (name[0], stored) in self._in_datasets

    @cached_property
    def _keys(self) -> set[str]:
        made = (row.pseudonym for row in self.links if row.pseudonym.startswith(PSEUDONYM_PREFIX))
        return set(map(patient_key, (self.asked, *made, *(row.identity.number for row in self.links)))) - {""}

    @cached_property
    def _in_datasets(self) -> set[tuple[str, str]]:
        return {(row.video[0], row.pseudonym) for row in self.links}

    @cached_property
    def _videos(self) -> set[VideoName]:
        return {row.video for row in self.links}

    @cached_property
    def _in_names(self) -> re.Pattern[str]:
        """`P17` is plain enough within a name. A bare `17` is not."""
        ids = (i for i in self.ids if re.search(r"\d", i) and (is_telling(i) or re.search(r"[^\W\d_]", i)))
        return pattern_of(ids)


def _turns(words: list[str]) -> Iterator[list[str]]:
    return (words[first:] + words[:first] for first in range(len(words)))
