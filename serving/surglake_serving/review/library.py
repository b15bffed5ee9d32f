"""What the Library and Compare views read: whole datasets at a time."""

import math
from collections.abc import Hashable, Sequence

from surglake.evaluation import PROTOCOLS
from surglake.lake import Lake
from surglake.lake.completeness import label_completeness, prediction_is_partial
from surglake.reporting.description import describe
from surglake.reporting.palette import legend
from surglake.scoring import score_models
from surglake.scoring.coverage import NothingToScore
from surglake.scoring.models import match_phases, names_for, true_phases
from surglake.timeline import phase_seconds
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Interval, Labels
from surglake_schemas.tables import PREDICTIONS
from surglake_serving.review.agreement import Agreement
from surglake_serving.review.models import Json, Reading, model_list, newest_first, phase_model


class Library:
    def __init__(self, lake: Lake) -> None:
        self._lake = lake
        self._overviews: dict[tuple[str, str], dict[Hashable, Json]] = {}

    def datasets(self) -> list[Json]:
        """Each with the models that have predicted any of it."""
        slots = [stored.slot for stored in self._lake.samples.all(PREDICTIONS)]
        return [
            {
                "name": dataset.dataset,
                "phases": legend(dataset.phases),
                "protocols": [
                    name
                    for name, protocol in PROTOCOLS.items()
                    if protocol.fits(names_for(name, dataset.phases, dataset))
                ],
                "models": model_list(
                    self._lake,
                    newest_first(self._lake, {s.maker for s in slots if s.dataset == dataset.dataset}),
                ),
            }
            for dataset in self._lake.datasets()
        ]

    def videos(self, dataset: str) -> list[Json]:
        labels, frames = self._lake.labels.read(dataset), self._lake.frames(dataset)
        corrected, tagged = self._lake.labels.corrected(dataset), self._lake.tags.count(dataset)
        return [
            {
                "video": video.video_id,
                **{
                    name: getattr(video, name)
                    for name in ("status", "error", "split", "duration_s", "warnings")
                },
                "metadata": video.metadata,
                "has_frames": video.video_id in frames,
                "segments": labels.get(video.video_id, Labels()).phases,
                "timestamps": len(labels.get(video.video_id, Labels()).timestamps),
                "tags": tagged.get(video.video_id, 0),
                "corrected": video.video_id in corrected,
            }
            for video in self._lake.videos(dataset, status=None)
        ]

    def overview(self, dataset: str, model: str) -> Json:
        """A model's segments, mean confidence and accuracy in each video. Only what has changed is read."""
        bundle = phase_model(self._lake, model)
        reading = Reading(self._lake, bundle, dataset)
        truths, unscorable = {}, None
        try:
            truths = true_phases(self._lake, dataset, "all")
            match_phases(self._lake, [bundle], dataset, truths)
        except NothingToScore:
            pass
        except UsageError as error:
            truths, unscorable = {}, str(error)
        stored, names = self._lake.current(PREDICTIONS, dataset, bundle.id), tuple(reading.names.items())
        made_from = {v: (rows.files[0].path, names, truths.get(v)) for v, rows in stored.items()}
        known = self._overviews.get((dataset, bundle.id), {})
        found: dict[Hashable, Json] = {key: known[key] for key in made_from.values() if key in known}
        for video, said in reading.each({v: rows for v, rows in stored.items() if made_from[v] not in found}):
            found[made_from[video]] = {
                "video": video,
                "segments": said.segments(),
                "confidence": said.mean_confidence(),
                "footage": said.footage_segments(),
                "footage_shares": list((shares := said.footage_shares()).items()),
                "surgery": shares.get("surgery", 0.0) if shares else None,
                "agreement": Agreement(said, truths.get(video, ())).accuracy(),
            }
        self._overviews[dataset, bundle.id] = found
        return {
            "phases": legend(dict.fromkeys([*self._lake.dataset(dataset).phases, *reading.phases])),
            "unscorable": unscorable,
            "videos": list(found.values()),
        }

    def durations(self, dataset: str, model: str | None) -> Json:
        """Seconds in each phase of each video, by the labels or by a model. None for a partial timeline."""
        videos = {video.video_id: video for video in self._lake.videos(dataset)}
        seconds: dict[str, dict[str, float] | None] = {}
        if model is None:
            phases, labels = legend(self._lake.dataset(dataset).phases), self._lake.labels.read(dataset)
            for video_id, state in label_completeness(self._lake, dataset).items():
                intervals = labels[video_id].phases
                is_whole = state == "whole" and all(interval.origin != "model" for interval in intervals)
                seconds[video_id] = phase_seconds(intervals) if is_whole else None
        else:
            overview, stored = self.overview(dataset, model), self._lake.current(PREDICTIONS, dataset, model)
            phases = overview["phases"]
            for said in overview["videos"]:
                video = videos[said["video"]]
                is_whole = not prediction_is_partial(self._lake, video, stored[video.video_id])
                within = [Interval(0, video.duration_s or math.inf)]
                seconds[video.video_id] = phase_seconds(said["segments"], within) if is_whole else None
        return {
            "phases": phases,
            "videos": [
                {
                    "video": video_id,
                    "facts": [("split", video.split), *video.metadata.items()],
                    "is_partial": video_id in seconds and seconds[video_id] is None,
                    "seconds": list((seconds.get(video_id) or {}).items()),
                }
                for video_id, video in videos.items()
            ],
        }

    def compare(self, dataset: str, models: Sequence[str], split: str, protocol: str) -> Json | None:
        """Scored now, so that corrections count at once. None if the split has no labels."""
        recipes = [[phase_model(self._lake, model)] for model in dict.fromkeys(models)]
        try:
            return describe(score_models(self._lake, recipes, dataset, split, protocol))
        except NothingToScore:
            return None
