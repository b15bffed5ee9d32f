"""Sheets of tool tags into the lake. They come last, since a tag needs its video's samples."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from surglake.ingestion.report import IngestReport
from surglake.lake import Lake
from surglake.lake.label_versions import INGEST
from surglake.lake.names import match_names
from surglake.lake.tags import NEAR_S, Loaded
from surglake.readers.collection import Collection
from surglake.readers.names import VideoNames, fold
from surglake.readers.sheets.tag_sheets import TaggedFrame, TagSheet
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Dataset, Tag, Video
from surglake_schemas.settings.ingest import IngestSettings

_SHOWN_PROBLEMS = 20
_SAME_TIME_S = 0.01


@dataclass
class TagLoading:
    lake: Lake
    dataset: Dataset
    videos: Mapping[str, Video]
    """By id: those that are ready."""
    collection: Collection
    settings: IngestSettings
    report: IngestReport

    def run(self, folder_key: str | None, is_whole_folder: bool) -> Loaded:
        """A video with a wrong row gets none of its new tags, and then no stored tag is taken away."""
        report, sheets, name = self.report, self.collection.tag_sheets, self.dataset.dataset
        tools = self._tool_names()
        said: dict[str, dict[tuple[float, str], tuple[bool, str]]] = defaultdict(dict)
        problems: dict[str, list[str]] = defaultdict(list)
        stored_names = VideoNames(self.videos)
        for sheet in sheets:
            report.warnings += sheet.warnings
            moved = 0
            for written in dict.fromkeys([*sheet.frames, *sheet.problems]):
                try:
                    if (video := self._video(sheet, written, stored_names)) is None:
                        continue
                    frames = sheet.frames[written]
                    times_s = self._seconds(sheet, frames, video)
                except SurglakeError as error:
                    problems[written].append(str(error))
                    continue
                samples_s = self.lake.tags.nearest_samples(video, times_s)
                moved += int((np.abs(samples_s - times_s) > _SAME_TIME_S).sum())
                problems[video.video_id] += sheet.problems[written]
                for frame, time_s, sample_s in zip(frames, times_s, samples_s.tolist(), strict=True):
                    if np.isnan(sample_s):
                        problems[video.video_id].append(f"{frame.place}: {_missed(video, time_s)}")
                        continue
                    for tool, present in frame.tools.items():
                        first, place = said[video.video_id].setdefault(
                            (sample_s, tools[tool]), (present, frame.place)
                        )
                        if first != present:
                            problems[video.video_id].append(
                                f"{frame.place} and {place} disagree on {tool} in one frame"
                            )
            if moved:
                report.warnings.append(
                    f"{sheet.name}: {moved} tags lie between samples, and went to the nearest"
                )
        wrong = [problem for found in problems.values() for problem in found]
        report.problems += wrong[:_SHOWN_PROBLEMS]
        if len(wrong) > _SHOWN_PROBLEMS:
            report.problems.append(f"{len(wrong) - _SHOWN_PROBLEMS} more tags are wrong")
        tags = {
            video_id: [Tag(*cell, present) for cell, (present, _) in cells.items()]
            for video_id, cells in said.items()
            if not problems[video_id]
        }
        if tags and not report.dry_run:
            self.lake.tags.name_tools(name, list(tools.values()), keep_others=True)
        loaded = self.lake.tags.load(
            name, tags, INGEST, folder_key, is_whole_folder and report.ok, report.dry_run
        )
        report.tags_changed = sum(loaded.changed.values())
        fates = {
            "were already tagged otherwise, and now follow the sheet": loaded.overwritten,
            "lost tags that the sheets no longer hold": loaded.removed,
            "keep tags that were saved or imported, in place of the sheet's": loaded.kept,
        }
        report.warnings += [f"{count} frames {fate}" for fate, count in fates.items() if count]
        return loaded

    def _tool_names(self) -> dict[str, str]:
        """Each column's title as the dataset spells it."""
        known, phases = list(self.dataset.tools), {fold(phase) for phase in self.dataset.phases}
        names: dict[str, str] = {}
        for sheet in self.collection.tag_sheets:
            names |= match_names(sheet.tools, known)
            new = [tool for tool in sheet.tools if names[tool] not in known]
            if len(new) > 1 and phases.issuperset(map(fold, new)):
                raise SurglakeError(
                    f"{sheet.name} has the form of tool tags, but its columns name phases. "
                    "To load phases, use the columns video,time,phase"
                )
            if new and self.dataset.tools:
                self.report.warnings.append(f"{sheet.name} adds the tools {', '.join(new)}")
            known += new
        return names

    def _video(self, sheet: TagSheet, written: str, stored_names: VideoNames) -> Video | None:
        """None if it has failed or was erased, which the report says already."""
        recordings = self.collection.candidates(written)
        ids = [recording.video_id for recording in recordings] or sorted(
            stored_names.find(written) or self.collection.stored.find(written)
        )
        if len(ids) == 1:
            if recordings and len(recordings[0].videos) > 1 and fold(written) != fold(ids[0]):
                raise SurglakeError(
                    f"{sheet.name} tags one file of {ids[0]}: give times from the first file's start"
                )
            return self.videos.get(ids[0])
        if not ids and self.lake.erased().covers({"dataset": self.dataset.dataset, "video_id": written}):
            self.report.note(written, "erased")
            return None
        cause = f"could be {' or '.join(ids[:5])}" if ids else "is not among the videos"
        place = sheet.frames[written][0].place if sheet.frames[written] else sheet.name
        raise SurglakeError(f"{place}: {written!r} {cause}")

    def _seconds(self, sheet: TagSheet, frames: list[TaggedFrame], video: Video) -> np.ndarray:
        numbers = np.array([frame.at for frame in frames])
        if not sheet.in_frames:
            return numbers
        fps = self.settings.source_fps or video.native_fps
        may_count_samples = fps != video.fps and (numbers <= video.frame_count).all()
        if not fps or (may_count_samples and not self.settings.source_fps):
            raise SurglakeError(
                f"{sheet.name}: the frame numbers of {video.video_id} may count samples or its own frames. "
                "Give their rate as the option `source_fps`, or give seconds in a column `time`"
            )
        return (numbers - (self.settings.first_frame or 0)) / fps


def stranded_tags(lake: Lake, before: Mapping[str, Video], videos: Iterable[Video]) -> Iterator[str]:
    """Warnings of the tags whose frames a new rate no longer samples."""
    for video in (v for v in videos if v.video_id in before and before[v.video_id].fps != v.fps):
        tags = lake.tags.read(video.dataset, video.video_id).get(video.video_id, ())
        times_s = np.unique([tag.time_s for tag in tags])
        if lost := np.sum(~(np.abs(lake.tags.nearest_samples(video, times_s) - times_s) < 1e-3)):
            fate = "They stay, but teach nothing"
            yield f"{video.video_id}: {lost} tagged frames are not sampled at this rate. {fate}"


def _missed(video: Video, time_s: float) -> str:
    if time_s > (video.duration_s or 0):
        return f"{time_s:g} s is after the end of {video.video_id}, at {video.duration_s or 0:.1f} s"
    return f"{video.video_id} has no sampled frame within {NEAR_S:g} s of {time_s:g} s"
