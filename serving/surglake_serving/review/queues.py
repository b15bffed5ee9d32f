"""What the Label view reads: the frames to ask about, the model's guesses, and how far the work has come."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from surglake.lake import Lake
from surglake.lake.completeness import label_completeness
from surglake.reporting.palette import legend
from surglake_schemas import procedures
from surglake_schemas.records import Labels
from surglake_serving.review.models import Json

if TYPE_CHECKING:
    from surglake.suggestions import Wanted

_KNOWN_NAMES = {
    "phases": [
        ("Cholecystectomy (Cholec80)", procedures.CHOLEC80_PHASES),
        ("Hysterectomy (AutoLaparo)", procedures.AUTOLAPARO_PHASES),
        ("Cataract (CATARACTS)", procedures.CATARACTS_STEPS),
    ],
    "tools": [("Cholecystectomy (Cholec80)", procedures.CHOLEC80_TOOLS)],
}


class Queues:
    def __init__(self, lake: Lake) -> None:
        self._lake = lake

    def progress(self, dataset: str) -> Json:
        """It holds no label, so someone who works blind may see it."""
        lake, record = self._lake, self._lake.dataset(dataset)
        videos, labels = lake.videos(dataset), lake.labels.read(dataset)
        states = label_completeness(lake, dataset)
        tags, annotators = lake.tags.read(dataset), lake.annotators.read(dataset)
        taught = (tag for v in videos if v.split != "test" for tag in tags.get(v.video_id, ()))
        seen = Counter(tag.tool for tag in taught if tag.present)
        return {
            "phases": legend(record.phases),
            "tools": [(tool, seen[tool]) for tool in record.tools],
            "known_names": _KNOWN_NAMES,
            "videos": [
                {
                    "video": video.video_id,
                    "split": video.split,
                    "duration_s": video.duration_s,
                    "phases": states.get(video.video_id) if own.confirmed.phases else None,
                    "timestamps": len(own.timestamps),
                    "tags": len({tag.time_s for tag in tags.get(video.video_id, ())}),
                    "annotators": list(annotators.get(video.video_id, ())),
                }
                for video in videos
                if not video.is_recording
                for own in [labels.get(video.video_id, Labels())]
            ],
        }

    def learning_curve(self, dataset: str) -> list[Json]:
        from surglake.scoring.progress import learning_curve

        rounds = learning_curve(self._lake, dataset)
        return [asdict(found) | {"created_at": found.created_at.isoformat()} for found in rounds]

    def suggestions(
        self, dataset: str, what: "Wanted", count: int, skip: Sequence[tuple[str, float]]
    ) -> list[Json]:
        from surglake.suggestions import suggest

        found = suggest(self._lake, dataset, count, what, skip)
        return [{"video": one.video_id, "time_s": one.time_s, "reason": one.reason} for one in found]

    def tools_guess(self, dataset: str, video_id: str, time_s: float) -> Json | None:
        if not any(bundle.manifest.spots_tools for bundle in self._lake.models.all()):
            return None  # The first frame need not wait for torch to load.
        from surglake.inference.spotting import guess_tools

        guess = guess_tools(self._lake, dataset, video_id, time_s)
        return asdict(guess) if guess else None
