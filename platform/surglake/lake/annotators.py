"""Each annotator's own phases. They are never truth: that is the one version in `phase_labels`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from surglake.lake.added_phases import add_phases, settle_phases, spell
from surglake.lake.label_edits import checked, with_authors
from surglake.lake.label_versions import (
    INGEST,
    LabelConflict,
    Timelines,
    Version,
    Versions,
    as_interval,
    require_same_footage,
)
from surglake.lake.rows import Row, Rows
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Interval
from surglake_schemas.tables import ANNOTATOR_PHASES

ByAnnotator = Mapping[str, Sequence[Interval]]


class Annotators:
    """One version holds all of a video's annotators, each of whom is the `author` of their own segments."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self.versions = rows, Versions(rows, ANNOTATOR_PHASES, "phase")

    def names(self, dataset: str) -> list[str]:
        """Everyone who has labels of their own in the dataset."""
        return sorted(self._rows.read(ANNOTATOR_PHASES, dataset=dataset)["author"].unique().to_pylist())

    def spelt(self, dataset: str, names: Iterable[str]) -> dict[str, str]:
        """Each name as the dataset has it. As with phases, letter case and punctuation do not count."""
        from surglake.readers.names import fold, tidy  # The readers are slow to import.

        names, spellings = list(names), dict[str, str]()
        if not all(map(tidy, names)):
            raise UsageError("An annotator needs a name")
        for name in (*self.names(dataset), *map(tidy, names)):
            spellings.setdefault(fold(name), name)
        return {name: spellings[fold(name)] for name in names}

    def read(self, dataset: str, video_id: str | None = None) -> dict[str, dict[str, tuple[Interval, ...]]]:
        """By video id, and then by annotator."""
        found: dict[str, dict[str, list[Interval]]] = defaultdict(lambda: defaultdict(list))
        for row in self._rows.read(ANNOTATOR_PHASES, dataset=dataset, video_id=video_id).to_pylist():
            found[row["video_id"]][row["author"]].append(as_interval({**row, "name": row["phase"]}))
        return {
            video: {name: tuple(sorted(people[name])) for name in sorted(people)}
            for video, people in found.items()
        }

    def own(self, dataset: str, video_id: str, annotator: str) -> Version:
        """All that someone who works blind may see: their own segments, and the number to save them on."""
        annotator = self.spelt(dataset, [annotator])[annotator]
        return _of(annotator, self.versions.read(dataset, [video_id])[video_id][-1])

    def save(
        self, dataset: str, video_id: str, phases: Sequence[Interval], annotator: str, base_version: int
    ) -> int:
        """Replace an annotator's phases, or with none withdraw them. Returns the version that holds them.

        Repeating a call saves nothing more. `LabelConflict` is raised only if this same annotator has saved
        something else since `base_version`.
        """
        annotator = self.spelt(dataset, [annotator])[annotator]
        names = spell(self._rows, dataset, [interval.name for interval in phases])
        edited = [i._replace(name=names[i.name]) for i in checked(phases)] if phases else []
        saved = base_version

        def change(_: str, versions: list[Version]) -> dict[str, list[Row]]:
            nonlocal saved
            require_same_footage(video_id, versions, base_version)
            current = _of(annotator, versions[-1])
            rows, saved = with_authors(edited, current), current.number
            if Version(rows=tuple(rows)).intervals == current.intervals:
                return {}
            base = next((version for version in versions if version.number == base_version), Version())
            if _of(annotator, base).intervals != current.intervals:
                raise LabelConflict(f"{annotator} saved other labels after version {base_version}")
            saved += 1
            return {annotator: rows}

        self._advance(dataset, [video_id], annotator, change)
        return saved

    def load(
        self, dataset: str, labels: Mapping[str, ByAnnotator], saved_by: str = INGEST
    ) -> dict[str, list[str]]:
        """Store what files say, by video. Returns the annotators whose stored labels were kept instead.

        An ingest keeps any that a person has edited here.
        """
        spelt = self.spelt(dataset, {name: None for people in labels.values() for name in people})
        kept: dict[str, list[str]] = {}

        def change(video_id: str, versions: list[Version]) -> dict[str, list[Row]]:
            changes, kept[video_id] = dict[str, list[Row]](), []
            for name, intervals in labels[video_id].items():
                stored = _of(spelt[name], versions[-1]).intervals
                if stored == tuple(sorted(intervals)):
                    continue
                if saved_by == INGEST and any(interval.origin != "file" for interval in stored):
                    kept[video_id].append(spelt[name])
                else:
                    changes[spelt[name]] = [interval._asdict() for interval in intervals]
            return changes

        if labels:
            self._advance(dataset, labels, saved_by, change)
        return {video_id: names for video_id, names in kept.items() if names}

    def _advance(
        self,
        dataset: str,
        video_ids: Collection[str],
        saved_by: str,
        change: Callable[[str, list[Version]], Mapping[str, list[Row]]],
    ) -> None:
        """`change` gives a video's new segments by annotator. Everyone else's stay."""

        def decide(timelines: Timelines) -> dict[str, Version]:
            new = {}
            for video_id, versions in timelines.items():
                if changes := change(video_id, versions):
                    rows = [row for row in versions[-1].segments if row["author"] not in changes]
                    rows += [{**row, "author": name} for name, own in changes.items() for row in own]
                    new[video_id] = Version.new(versions[-1].number + 1, rows, saved_by, saved_by != INGEST)
            add_phases(self._rows, dataset, (i.name for version in new.values() for i in version.intervals))
            return new

        try:
            self.versions.advance(dataset, video_ids, decide)
        finally:
            settle_phases(self._rows, dataset)


def _of(annotator: str, version: Version) -> Version:
    return Version(version.number, tuple(row for row in version.segments if row["author"] == annotator))
