"""What an export's format cannot hold: exact times and origins. It travels inside the file, or beside it."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from surglake.readers.exports.track import OUT_OF_BODY
from surglake.readers.names import file_stem
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval, Origin

NOTE_KEY = "surglake"
NOTES_FILE = "surglake-notes.json"
_Seconds = Annotated[float, Field(ge=0, le=1e7)]


def cholec80_file(video_id: str, kind: str) -> str:
    """Beside `NOTES_FILE`. `kind` is phase or tool."""
    return f"{kind}_annotations/{file_stem(video_id)}-{kind}.txt"


class Note(BaseModel):
    video: str
    annotator: str = ""
    rate: float = Field(gt=0, le=1000)
    """The format counts time in so many ticks a second."""
    segments: list[tuple[_Seconds, _Seconds, str, Origin]]

    @classmethod
    def read(cls, text: str) -> "Note":
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise SurglakeError(f"its {NOTE_KEY} note is damaged: {error.errors()[0]['msg']}") from error

    @property
    def intervals(self) -> list[Interval]:
        return sorted(Interval(*segment) for segment in self.segments)

    def tick(self, time_s: float) -> int:
        """The first that begins at this time or later."""
        return math.ceil(time_s * self.rate - 1e-4)

    def written(self) -> list[tuple[int, int, Interval]]:
        """The segments that are long enough for the format, each with its first tick and the one after."""
        ticked = ((self.tick(i.start_s), self.tick(i.end_s), i) for i in self.intervals)
        return [(first, after, interval) for first, after, interval in ticked if first < after]

    def applied(self, read: Iterable[Interval], hides_unconfirmed: bool = False) -> list[Interval]:
        """Segments that are still as they were written become what they were. A person edited the others."""
        by_start = {(first, i.name, i.origin == "model"): (after, i) for first, after, i in self.written()}
        starts_s, ends_s = defaultdict(list), defaultdict(list)
        for first, after, interval in self.written():
            starts_s[first].append(interval.start_s)
            ends_s[after].append(interval.end_s)
        found: list[Interval] = []
        for start_s, end_s, name, origin in read:
            first, after = self.tick(start_s), self.tick(end_s)
            reached, same = first, list[Interval]()
            while reached < after and (step := by_start.get((reached, name, origin == "model"))):
                reached, interval = step
                same.append(interval)
            if same and reached == after:
                found += same
            elif first < after:
                start_s = max([*starts_s[first], *ends_s[first]], default=start_s)
                end_s = min([*starts_s[after], *ends_s[after]], default=end_s)
                found.append(Interval(start_s, end_s, name, "model" if origin == "model" else "person"))
        hidden = [
            i
            for i in self.intervals
            if self.tick(i.start_s) == self.tick(i.end_s) or (hides_unconfirmed and i.origin == "model")
        ]
        return sorted([*found, *_in_gaps(hidden, found)])


def _in_gaps(candidates: Sequence[Interval], taken: Sequence[Interval]) -> list[Interval]:
    phases = sorted(i for i in taken if i.name != OUT_OF_BODY)
    starts_s, reached_s = [i.start_s for i in phases], [0.0, *accumulate((i.end_s for i in phases), max)]
    return [
        i
        for i in candidates
        if i.name == OUT_OF_BODY or reached_s[bisect_left(starts_s, i.end_s)] <= i.start_s
    ]
