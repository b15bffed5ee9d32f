"""A source's recordings, as its reader puts them together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from surglake.readers.names import VideoNames, folders_of, tidy, without_video_suffix
from surglake.readers.records import MaskClasses, Recording

if TYPE_CHECKING:
    from surglake.readers.sheets.tag_sheets import TagSheet

Source = TypeVar("Source")
_MOST_CANDIDATES = 5


@dataclass
class Collection:
    recordings: dict[str, Recording] = field(default_factory=dict)
    layout: str = ""
    phases: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    classes: MaskClasses | None = None
    tag_sheets: list["TagSheet"] = field(default_factory=list)
    has_video_sheet: bool = False
    gives_ids: bool = False
    """That sheet has a column of neutral ids."""
    problems: list[str] = field(default_factory=list)
    """Those that belong to no one recording."""
    warnings: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """What is stored of the patients, and what is kept out."""
    has_media: bool = False
    """If not, the labels alone say which videos there are."""
    _names: VideoNames = field(default_factory=VideoNames)
    stored: VideoNames = field(default_factory=VideoNames)
    """The videos that the lake already has."""
    _folders: dict[str, list[str]] = field(default_factory=dict)
    _current_ids: dict[str, str] = field(default_factory=dict)
    _former_ids: dict[str, set[str]] = field(default_factory=dict)
    """The same links, from the other side."""

    def add(self, video_id: str, *other_names: str) -> Recording:
        for name in (video_id, *other_names):
            self._names.add(name, video_id)
            if folders := folders_of(name):
                self._folders[video_id] = folders
        return self.recordings.setdefault(video_id, Recording(video_id))

    def candidates(self, name: str) -> list[Recording]:
        """Only the first few, since a name such as `video.mp4` may fit every recording."""
        ids: dict[str, str] = {}
        for video_id in self._names.find(name):
            if (current := self._current_ids.get(video_id, video_id)) in self.recordings:
                ids[current] = video_id
            if len(ids) == _MOST_CANDIDATES:
                break
        return [self.recordings[current] for current in sorted(ids) if self._may_mean(name, ids[current])]

    def _may_mean(self, name: str, video_id: str) -> bool:
        """Either may leave out folders, but `bern/case1` is not `basel/case1`."""
        return all(a == b for a, b in zip(folders_of(name), self._folders.get(video_id, ()), strict=False))

    def has_left(self, name: str) -> bool:
        """Whether a name that finds nothing here is of a video that was loaded, and then taken away."""
        found = self.stored.find(name)
        return len(found) == 1 and not any(video_id in self.recordings for video_id in found)

    def find(self, name: str) -> Recording | None:
        found = self.candidates(name)
        return found[0] if len(found) == 1 else None

    def to_label(self, name: str) -> Recording | None:
        """The recording that labels for `name` belong to; None if there are videos, but not this one."""
        if self.has_media or self.candidates(name):
            return self.find(name)
        return self.add(without_video_suffix(tidy(name)))

    def merge(self, members: Iterable[Recording], video_id: str) -> Recording:
        """Give recordings one new id; their videos play in the order given. The old names still find it."""
        merged, *rest = members = list(members)
        old_ids = {member.video_id for member in members}
        for member in members:
            del self.recordings[member.video_id]
        for member in rest:
            merged.videos += member.videos
            merged.problems += member.problems
        if video_id in self.recordings:
            self.recordings[video_id].problems.append(f"two different recordings have the id {video_id!r}")
        else:
            merged.video_id = video_id
            self.recordings[video_id] = merged
        former = {
            old
            for now in old_ids
            for old in self._former_ids.pop(now, ())
            if self._current_ids.get(old) == now
        }
        self._former_ids.setdefault(video_id, set()).update(former, old_ids)
        self._current_ids |= dict.fromkeys(former | old_ids, video_id)
        self._current_ids.pop(video_id, None)
        return self.add(video_id)

    def leave_out(self, video_id: str, why: str) -> None:
        self.problems.append(f"{video_id} was left out: {why}")
        del self.recordings[video_id]

    def owners(self, names: Mapping[Source, str]) -> dict[Source, Recording]:
        """`to_label` for each source of labels. Public datasets are often fetched in part."""
        found = {source: recording for source, name in names.items() if (recording := self.to_label(name))}
        if absent := [name for source, name in names.items() if source not in found]:
            self.warnings.append(f"Left out, since they have labels but no video: {', '.join(absent)}")
        return found
