"""The models being served. A name follows its live version; `name@version` stays."""

import asyncio
import logging
from contextlib import suppress

from surglake.bundle import Bundle
from surglake.kinds.registry import why_it_cannot_run
from surglake.lake import Lake
from surglake.lake.served import check_mounted
from surglake_schemas.errors import KindError, SurglakeError, UsageError
from surglake_schemas.http import Refusal, ServedModel
from surglake_schemas.manifest import PHASE_MODEL, Manifest
from surglake_schemas.settings.serve import StageName

_log = logging.getLogger("surglake.serving")


def temporal_stage(manifest: Manifest) -> StageName:
    return "gcn" if manifest.is_graph_model else "tcn"


def stages_of(manifest: Manifest) -> list[StageName]:
    """The deployments that a model needs."""
    stages: list[StageName] = ["background"]
    if not manifest.offline:
        stages.append(temporal_stage(manifest))
        if "backbone" in manifest.parents and not manifest.shares_trunk:
            stages.append("features")
        if "segmenter" in manifest.parents:
            stages += ["segmentation", "graphs"]
    return stages


def choose_models(lake: Lake, wanted: list[str]) -> dict[str, Manifest]:
    """By the `name@live` or `name@version` to follow. A folder is imported: replicas load from the lake."""
    live = {f"{name}@live": bundle for name, bundle in lake.models.live().items()}
    chosen = {}
    for followed, bundle in () if wanted else live.items():
        if not bundle.manifest.reads_video:
            continue
        if fault := why_it_cannot_run(bundle):
            _log.warning("%s is not served: %s", followed, fault)
        else:
            chosen[followed] = bundle.manifest
    for asked in wanted:
        model = f"{asked}@live" if asked in lake.models.newest() else asked
        bundle = lake.models.get(model, [PHASE_MODEL])
        if fault := why_it_cannot_run(bundle):
            raise KindError(fault)
        if not (manifest := bundle.manifest).reads_video:
            raise UsageError(
                f"{manifest.id} reads {', '.join(manifest.inputs)} that it cannot make from a video, "
                "so it cannot be served"
            )
        manifest = lake.models.registered(model).manifest
        chosen[model if model in live else manifest.id] = manifest
    return chosen


class Catalog:
    def __init__(self, lake: Lake, chosen: dict[str, Manifest]) -> None:
        self._lake, self._current = lake, dict(chosen)
        self._stages = {stage for manifest in chosen.values() for stage in stages_of(manifest)}
        self._found: dict[str, str | None] = {followed: manifest.id for followed, manifest in chosen.items()}
        """What each last stood for in the lake, so that a change is logged once."""
        self._is_blind = False
        self._kind_faults: dict[str, str | None] = {}
        """By version: why its code cannot be loaded here."""

    def can_run(self, manifest: Manifest) -> bool:
        has_stages = manifest.reads_video and self._stages.issuperset(stages_of(manifest))
        return has_stages and not self._kind_faults.get(manifest.id)

    async def models(self) -> list[ServedModel]:
        await self.refresh()
        return [
            ServedModel(
                **manifest.model_dump(include={"name", "kind", "phases", "sampling", "offline"}),
                model=manifest.id,
                classes=manifest.classes if "segmenter" in manifest.parents else [],
                fps=manifest.sampling.fps,
            )
            for manifest in self._served()
        ]

    async def find(self, model: str | None) -> Manifest:
        """A bare name is its live version; failing that, the newest of its versions that is served."""
        await self.refresh()
        if found := self._current.get(f"{model}@live") or self._current.get(f"{model}"):
            return found
        served = self._served()
        with suppress(ValueError):
            return max(
                (m for m in served if model in (m.id, m.name) or (model is None and len(served) == 1)),
                key=lambda manifest: manifest.version,
            )
        choices = ", ".join(manifest.id for manifest in served) or "none; run `surglake serve --model MODEL`"
        if model is None and served:
            raise Refusal(422, f"Name a model (served: {choices})")
        raise Refusal(
            404, f"{'No model' if model is None else f'No model {model!r}'} is served (served: {choices})"
        )

    async def refresh(self) -> None:
        """While the lake cannot be read, the same versions are served."""
        if not self._found:
            return
        try:
            names = await asyncio.to_thread(self._names)
        except (OSError, SurglakeError) as error:
            if not self._is_blind:
                _log.warning("Cannot look for new model versions: %s", error)
            self._is_blind = True
            return
        self._is_blind = False
        for followed in self._found:
            self._follow(followed, names[followed].manifest if followed in names else None)

    def _names(self) -> dict[str, Bundle]:
        if not (names := self._lake.models.names()):
            check_mounted(self._lake.root)
        for bundle in filter(None, map(names.get, self._found)):
            if bundle.id not in self._kind_faults:  # Here, off the event loop: it may import a plug-in.
                self._kind_faults[bundle.id] = why_it_cannot_run(bundle)
        return names

    def _follow(self, followed: str, manifest: Manifest | None) -> None:
        before = self._current.get(followed)
        if manifest is None:
            self._current.pop(followed, None)
            news = "is no longer in the lake, and takes no new stream"
        elif self.can_run(manifest) and (before is None or manifest.offline <= before.offline):
            self._current[followed] = manifest
            news = f"is now {manifest.id}{f', in place of {before.id}' if before else ''}, for new streams"
        else:
            why = "it cannot stream" if self.can_run(manifest) else "it needs other deployments"
            why = self._kind_faults.get(manifest.id) or why
            kept = f"{before.id} is" if before else "nothing is"
            news = f"is now {manifest.id}, but {why}: {kept} served until the server is restarted"
        found = manifest.id if manifest else None
        if self._found[followed] != found:
            self._found[followed] = found
            _log.warning("%s %s", followed, news)

    def _served(self) -> list[Manifest]:
        return list({manifest.id: manifest for manifest in self._current.values()}.values())
