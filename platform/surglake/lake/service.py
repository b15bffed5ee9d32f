"""Which version of each name is in service. `model_events` records every change, and only ever grows."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Literal

import pyarrow as pa

from surglake.bundle import Bundle
from surglake.lake.rows import Key, Row, Rows
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.tables import MODEL_EVENTS

Action = Literal["register", "promote", "rollback", "mend", "remove"]


class History:
    """The events, replayed. New ones that are noted here gather in `added`."""

    def __init__(self, bundles: Sequence[Bundle], events: pa.Table) -> None:
        self.versions: dict[str, dict[str, Bundle]] = defaultdict(dict)
        for bundle in sorted(bundles, key=lambda bundle: bundle.manifest.version):
            self.versions[bundle.manifest.name][bundle.id] = bundle
        self.removed: set[str] = set()
        self.added: list[Row] = []
        self._ever: set[str] = set()
        self._count = len(events)
        self._recorded: dict[str, list[str]] = defaultdict(list)
        for event in events.sort_by("position").select(["name", "model", "action"]).to_pylist():
            self._apply(**event)

    def served(self, name: str) -> list[Bundle]:
        """The live version last, and before it those that a rollback would go back to."""
        versions = {model: b for model, b in self.versions[name].items() if model not in self.removed}
        # With no event, a name has one version, or is from the first release, which served each in turn.
        return [versions[model] for model in self._recorded[name] if model in versions] or [
            bundle for bundle in versions.values() if not bundle.manifest.guest
        ]

    def live(self) -> dict[str, Bundle]:
        return {name: served[-1] for name in self.versions if (served := self.served(name))}

    def was_live(self, bundle: Bundle) -> bool:
        return bundle.id in self._ever or bundle.id in [b.id for b in self.served(bundle.manifest.name)]

    def last_number(self, name: str) -> int:
        """Removed versions count, so that an id never stands for two models."""
        ids = (model.partition("@") for model in (*self.versions[name], *self.removed))
        return max((int(number) for known, _, number in ids if known == name), default=0)

    def hold(self, name: str) -> None:
        """Record what is live only for want of an event, so that a new version does not take its place."""
        for bundle in self.served(name):
            if bundle.id not in self._recorded[name]:
                self.note(bundle, "register", happened_at=bundle.manifest.created_at)

    def serve(self, bundle: Bundle, action: Action, forced: bool = False) -> None:
        """Its backbone and segmenter go with it."""
        for part in bundle.lineage():
            if part.id in self.removed or part.id not in self.versions[part.manifest.name]:
                raise UsageError(f"{part.id} has been removed")
            self.hold(part.manifest.name)
            if part.id not in [live.id for live in self.served(part.manifest.name)[-1:]]:
                self.note(part, action, forced)

    def note(
        self, bundle: Bundle, action: Action, forced: bool = False, happened_at: datetime | None = None
    ) -> None:
        event = {"name": bundle.manifest.name, "model": bundle.id, "action": action}
        place = {"event": uuid.uuid4().hex, "position": self._count + len(self.added)}
        self.added.append(
            {**event, **place, "forced": forced, "happened_at": happened_at or datetime.now(UTC)}
        )
        self._apply(**event)

    def _apply(self, name: str, model: str, action: str) -> None:
        recorded = self._recorded[name]
        if action == "remove":
            self.removed.add(model)
        elif action == "rollback" and model in recorded:
            while recorded[-1] != model:
                recorded.pop()
        else:
            recorded.append(model)
            self._ever.add(model)


class LiveVersions:
    def __init__(self, rows: Rows, all_versions: Callable[[], list[Bundle]]) -> None:
        self._rows, self._all_versions = rows, all_versions

    def history(self) -> History:
        return History(self._all_versions(), self._rows.read(MODEL_EVENTS))

    def change(self, decide: Callable[[History], None]) -> None:
        """Commit the events that `decide` notes, with no other change in between. It may be run again."""

        def events_for(events: pa.Table) -> tuple[list[Row], list[Key]]:
            history = History(self._all_versions(), events)
            decide(history)
            return history.added, []

        self._rows.transact(MODEL_EVENTS, events_for)

    def promote(self, bundle: Bundle, forced: bool, over: str | None, action: Action) -> None:
        def decide(history: History) -> None:
            live = history.live().get(bundle.manifest.name)
            if over and live and live.id not in (over, bundle.id):
                raise SurglakeError(f"{live.id} went live meanwhile: promote again, to compare with it")
            history.serve(bundle, action, forced)

        self.change(decide)

    def rollback(self, name: str) -> Bundle:
        served = self.history().served(name)
        earlier = [bundle for bundle in served if bundle.id != served[-1].id]
        if not earlier:
            raise UsageError(f"{name} had no other live version that is still here: see `surglake models`")
        earlier[-1].check()

        def decide(history: History) -> None:
            if [bundle.id for bundle in history.served(name)] != [bundle.id for bundle in served]:
                raise SurglakeError(f"The live version of {name} changed meanwhile: see `surglake models`")
            history.serve(earlier[-1], "rollback")

        self.change(decide)
        return earlier[-1]

    def retire(self, bundle: Bundle, force: bool) -> None:
        name = bundle.manifest.name

        def decide(history: History) -> None:
            refuse_parent(bundle, [b for versions in history.versions.values() for b in versions.values()])
            if (live := history.live().get(name)) and live.id == bundle.id:
                if history.versions[name].keys() - {bundle.id, *history.removed}:
                    raise UsageError(
                        f"{bundle.id} is live: first promote another, or `surglake models rollback {name}`"
                    )
                if not force:
                    raise UsageError(
                        f"{bundle.id} is live, and the last version of {name}: pass the option `force`"
                    )
            if bundle.id not in history.removed:
                history.hold(name)
                history.note(bundle, "remove", force)

        self.change(decide)


def refuse_parent(bundle: Bundle, known: Sequence[Bundle]) -> None:
    if readers := [other.id for other in known if bundle.id in other.manifest.parents.values()]:
        raise UsageError(f"{bundle.id} cannot be removed before what reads it: {', '.join(readers)}")
