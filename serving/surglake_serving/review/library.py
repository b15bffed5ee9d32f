"""What the Library and Compare views read: whole datasets at a time."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from surglake.bundle import Bundle
from surglake.evaluation import PROTOCOLS
from surglake.lake import Lake
from surglake.lake.samples import Stored
from surglake.reporting.palette import legend
from surglake.scoring import score_models
from surglake.scoring.answers import READERS, Answers
from surglake.scoring.coverage import NothingToScore
from surglake_schemas.http import Refusal
from surglake_schemas.manifest import PHASE_KINDS
from surglake_schemas.records import Labels
from surglake_schemas.tables import PREDICTIONS

Json = dict[str, Any]


def newest_first(lake: Lake, model_ids: set[str | None]) -> list[Bundle]:
    return [bundle for bundle in reversed(lake.models.all()) if bundle.id in model_ids]


def phase_model(lake: Lake, model_id: str) -> Bundle:
    """Unlike the command line, a request cannot name a folder on the server."""
    for bundle in newest_first(lake, {model_id}):
        if bundle.manifest.kind in PHASE_KINDS:
            return bundle
    raise Refusal(404, f"There is no phase model {model_id!r}")


class Library:
    def __init__(self, lake: Lake) -> None:
        self._lake = lake
        self._overviews: dict[tuple[str, str], dict[str, Json]] = {}

    def datasets(self) -> list[Json]:
        """Each with the models that have predicted any of it."""
        slots = [stored.slot for stored in self._lake.samples.all(PREDICTIONS)]
        return [
            {
                "name": dataset.dataset,
                "phases": legend(dataset.phases),
                "protocols": [name for name, protocol in PROTOCOLS.items() if protocol.fits(dataset.phases)],
                "models": [
                    {"name": bundle.id, "offline": bundle.manifest.offline}
                    for bundle in newest_first(
                        self._lake, {s.maker for s in slots if s.dataset == dataset.dataset}
                    )
                ],
            }
            for dataset in self._lake.datasets()
        ]

    def videos(self, dataset: str) -> list[Json]:
        labels, frames = self._lake.labels.read(dataset), self._lake.frames(dataset)
        return [
            {
                "video": video.video_id,
                **{
                    name: getattr(video, name)
                    for name in ("status", "error", "split", "duration_s", "warnings")
                },
                "metadata": video.metadata,
                "has_frames": video.video_id in frames,
                "segments": (phases := labels.get(video.video_id, Labels()).phases),
                "corrected": any(interval.origin != "file" for interval in phases),
            }
            for video in self._lake.videos(dataset, status=None)
        ]

    def overview(self, dataset: str, model: str) -> list[Json]:
        """A model's segments and mean confidence in each video. Only files that are new are read."""
        bundle = phase_model(self._lake, model)
        known = self._overviews.get((dataset, bundle.id), {})

        def summarise(stored: Stored) -> tuple[str, Json]:
            if (path := stored.files[0].path) in known:
                return path, known[path]
            said = Answers.read(stored, bundle.manifest.sampling.fps)
            confidence = None if said.confidence is None else float(said.confidence.mean())
            return path, {
                "video": stored.slot.video_id,
                "segments": said.segments(),
                "confidence": confidence,
            }

        with ThreadPoolExecutor(READERS) as pool:
            found = dict(pool.map(summarise, self._lake.current(PREDICTIONS, dataset, bundle.id).values()))
        self._overviews[dataset, bundle.id] = found
        return list(found.values())

    def compare(self, dataset: str, models: Sequence[str], split: str, protocol: str) -> Json | None:
        """Scored now, so that corrections count at once. None if the split has no labels."""
        recipes = [[phase_model(self._lake, model)] for model in dict.fromkeys(models)]
        try:
            return score_models(self._lake, recipes, dataset, split, protocol).described
        except NothingToScore:
            return None
