"""The deployment for slow work, kept off the live path: whole videos, explanations and look-ups."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from surglake.graphs.explanation import Explanation
from surglake.inference.encoding import Encoding
from surglake.reporting.timelines import timeline_csv, timeline_json
from surglake.timeline import Timeline
from surglake.video import first_sample_from, probe
from surglake.video.container import VideoError
from surglake_schemas.http import Analysis
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.serve import StageName
from surglake_serving.analysis_folders import AnalysisFolder
from surglake_serving.bodies import segments_fields
from surglake_serving.stages.live import Features, Graphs, Segmentation, Stage, Temporal

if TYPE_CHECKING:
    from surglake.inference.phase_model import PhaseModel
    from surglake_serving.review.lookups import Lookups, Question

_REPORT_EVERY_S = 0.5
_UNNAMED = "The upload"


class _Withdrawn(Exception):
    """The analysis was deleted while it ran."""


@contextmanager
def _called(name: str | None) -> Iterator[None]:
    """The sender does not know the name that an upload has in the lake."""
    try:
        yield
    except VideoError as error:
        raise VideoError(name or _UNNAMED, error.problem) from error


class Background(Stage):
    def look_up(self, question: "Question", *arguments: Any) -> str:
        return self._lookups.answer(question, *arguments)

    def expire_recordings(self, keep_days: float) -> None:
        from surglake.upkeep.retention import expire_recordings

        expire_recordings(self.lake, keep_days)

    def explain(self, manifest: Manifest, memory: bytes, time_s: float, phase: str) -> Explanation:
        from surglake.inference.explaining import explain_state
        from surglake.inference.recognizer import RecognizerState

        bundle = replace(self._bundle(manifest.id), manifest=manifest)  # With the stream's names for phases.
        return explain_state(bundle, RecognizerState.from_bytes(memory), time_s, phase)

    def inspect(self, model: str, analysis_id: str, name: str | None) -> Analysis:
        """Here rather than in the gateway, which a decoder must not be able to crash."""
        from surglake.ingestion.hashing import content_hash

        # Not the cached one, whose phases may have been renamed since.
        manifest, video = self.lake.models.get(model).manifest, AnalysisFolder(self.lake, analysis_id).video
        with _called(name):
            info = probe(video)
        return Analysis(
            id=analysis_id,
            name=name,
            uploaded_at=datetime.now(UTC),
            model=model,
            offline=manifest.offline,
            phases=manifest.phases,
            duration_s=info.duration_s,
            content_hash=content_hash([video.stat()]),
            warnings=info.warnings(name or _UNNAMED),
        )

    def analyse(self, model: str, analysis: Analysis) -> None:
        from surglake.inference.phase_model import PhaseModel

        folder = AnalysisFolder(self.lake, analysis.id)
        with suppress(_Withdrawn), _called(analysis.name):
            if not folder.video.exists():
                return  # It was deleted, or another server has finished it.
            self._report(folder, analysis, status="running")
            loaded = self._loaded(PhaseModel, self._bundle(model))
            timeline = loaded.recognizer.run(self._watched(loaded, folder, analysis))
            timeline = replace(timeline, phases=analysis.phases, warnings=tuple(analysis.warnings))
            folder.result("json").write_bytes(json.dumps(timeline_json(timeline)).encode())
            folder.result("csv").write_bytes(timeline_csv(timeline).encode())
            self._report(folder, analysis, status="done", progress=1.0, **segments_fields(timeline))

    def _watched(self, model: "PhaseModel", folder: AnalysisFolder, analysis: Analysis) -> Iterator[Encoding]:
        """The video's encodings. Meanwhile an online model steps through them, to fill in its timeline."""
        fps, state = model.manifest.sampling.fps, None if analysis.offline else model.recognizer.start()
        total, done, reported_at = max(1, first_sample_from(analysis.duration_s, fps)), 0, 0.0
        so_far: list[Timeline] = []
        for encoding in model.encode_video(folder.video):
            yield encoding
            if state is not None:
                so_far += [
                    model.recognizer.step([state], sample, np.array([index / fps]))
                    for index, sample in enumerate(encoding.samples(), done)
                ]
            done += len(encoding)
            if time.monotonic() - reported_at > _REPORT_EVERY_S:
                so_far = so_far and [replace(Timeline.join(so_far), phases=analysis.phases)]
                segments = segments_fields(so_far[0]) if so_far else {}
                progress = min(done / total, 0.99)
                self._report(folder, analysis, status="running", progress=progress, **segments)
                reported_at = time.monotonic()

    def _report(self, folder: AnalysisFolder, analysis: Analysis, **changes: object) -> None:
        if not folder.update(analysis.model_copy(update=changes)):
            raise _Withdrawn

    @cached_property
    def _lookups(self) -> "Lookups":
        from surglake_serving.review.lookups import Lookups

        return Lookups(self.lake)


STAGES: dict[StageName, type[Stage]] = {
    "features": Features,
    "tcn": Temporal,
    "segmentation": Segmentation,
    "graphs": Graphs,
    "gcn": Temporal,
    "background": Background,
}
