"""The models being served. A name follows its newest version; `name@version` stays."""

import asyncio
import logging
from contextlib import suppress

from surglake.lake import Lake
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.http import Refusal, ServedModel
from surglake_schemas.manifest import PHASE_KINDS, Manifest
from surglake_schemas.settings.serve import StageName

_log = logging.getLogger("surglake.serving")


def reads_video(manifest: Manifest) -> bool:
    return manifest.kind in PHASE_KINDS and set(manifest.inputs.values()) <= set(manifest.parents.values())


def temporal_stage(manifest: Manifest) -> StageName:
    return "gcn" if manifest.kind == "gcn" else "tcn"


def stages_of(manifest: Manifest) -> list[StageName]:
    """The deployments that a model needs."""
    stages: list[StageName] = ["background"]
    if not manifest.offline:
        stages.append(temporal_stage(manifest))
        if "backbone" in manifest.parents:
            stages.append("features")
        if "segmenter" in manifest.parents:
            stages += ["segmentation", "graphs"]
    return stages


def choose_models(lake: Lake, wanted: list[str]) -> dict[str, Manifest]:
    """By the name or `name@version` to follow. A folder is imported, since replicas load from the lake."""
    if not wanted:
        return {name: b.manifest for name, b in lake.models.newest().items() if reads_video(b.manifest)}
    chosen = {}
    for model in wanted:
        if not reads_video(manifest := lake.models.get(model, PHASE_KINDS).manifest):
            raise UsageError(
                f"{manifest.id} reads {', '.join(manifest.inputs)} that it cannot make from a video, "
                "so it cannot be served"
            )
        manifest = lake.models.registered(model).manifest
        chosen[model if model == manifest.name else manifest.id] = manifest
    return chosen


class Catalog:
    def __init__(self, lake: Lake, chosen: dict[str, Manifest]) -> None:
        self._lake, self._current = lake, dict(chosen)
        self._stages = {stage for manifest in chosen.values() for stage in stages_of(manifest)}

    def can_run(self, manifest: Manifest) -> bool:
        return reads_video(manifest) and self._stages.issuperset(stages_of(manifest))

    async def models(self) -> list[ServedModel]:
        return [
            ServedModel(
                **manifest.model_dump(include={"name", "kind", "phases", "sampling", "offline"}),
                model=manifest.id,
                classes=manifest.classes if "segmenter" in manifest.parents else [],
                fps=manifest.sampling.fps,
            )
            for manifest in await self._refreshed()
        ]

    async def find(self, model: str | None) -> Manifest:
        served = await self._refreshed()
        with suppress(ValueError):
            return max(
                (m for m in served if model in (m.id, m.name) or (model is None and len(served) == 1)),
                key=lambda manifest: manifest.version,
            )
        choices = ", ".join(manifest.id for manifest in served) or "none; start the server with --model"
        if model is None and served:
            raise Refusal(422, f"Name a model (served: {choices})")
        raise Refusal(
            404, f"{'No model' if model is None else f'No model {model!r}'} is served (served: {choices})"
        )

    async def _refreshed(self) -> list[Manifest]:
        try:
            newest = await asyncio.to_thread(self._lake.models.newest)
        except (OSError, SurglakeError) as error:
            _log.warning("Cannot look for new model versions: %s", error)
            newest = {}
        for name in self._current.keys() & newest.keys():
            manifest = newest[name].manifest
            if self.can_run(manifest) and manifest.offline == self._current[name].offline:
                self._current[name] = manifest
        return list({manifest.id: manifest for manifest in self._current.values()}.values())
