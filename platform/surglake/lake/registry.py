"""The model registry: a row in `models` for each version, and its files under `bundles/`."""

import json
import logging
import re
import uuid
from collections.abc import Collection

import pyarrow as pa

from surglake.bundle import MANIFEST, WEIGHTS, Bundle, digest_of
from surglake.lake.datasets import datasets_in, with_current_names
from surglake.lake.importing import Importer, find_twin, imported_ids
from surglake.lake.layout import BUNDLES
from surglake.lake.rows import Key, Row, Rows
from surglake.lake.service import Action, History, LiveVersions, refuse_parent
from surglake.storage import Location
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.manifest import NAME_PATTERN, Manifest, Role
from surglake_schemas.tables import DATASETS, MODEL_EVENTS, MODELS

_log = logging.getLogger("surglake")


class Registry:
    def __init__(self, root: Location, rows: Rows) -> None:
        self._root, self._rows = root, rows
        self._live = LiveVersions(rows, self.all)

    def all(self) -> list[Bundle]:
        """Every version, oldest first."""
        return self._bundles(self._rows.read(MODELS))

    def _bundles(self, models: pa.Table) -> list[Bundle]:
        bundles: dict[str, Bundle] = {}
        datasets = datasets_in(self._rows.read(DATASETS))
        for row in models.sort_by("created_at").select(["folder", "manifest"]).to_pylist():
            manifest = with_current_names(Manifest.model_validate_json(row["manifest"]), datasets)
            bundles[manifest.id] = Bundle(manifest, self._located(row["folder"]), is_registered=True)
        for bundle in bundles.values():
            bundle.parents.update({role: bundles[parent] for role, parent in bundle.manifest.parents.items()})
        return list(bundles.values())

    def _located(self, folder: str) -> Location:
        return self._root / folder

    def newest(self) -> dict[str, Bundle]:
        """The newest version of each name."""
        return _newest(self.all())

    def live(self) -> dict[str, Bundle]:
        """The version of each name that is in service."""
        return self.history().live()

    def residents(self) -> dict[str, Bundle]:
        """The newest version of each name, except guests that have not been promoted."""
        history = self.history()
        return {name: [*history.versions[name].values()][-1] for name in history.live()}

    def history(self) -> History:
        return self._live.history()

    def names(self) -> dict[str, Bundle]:
        """By everything that names a version: `name` (its newest), `name@version` and `name@live`."""
        bundles = self.all()
        live = History(bundles, self._rows.read(MODEL_EVENTS)).live()
        return {
            **_newest(bundles),
            **{bundle.id: bundle for bundle in bundles},
            **{f"{name}@live": bundle for name, bundle in live.items()},
        }

    def get(self, model: str, wanted: Collection[str] | None = None) -> Bundle:
        """`model` is a name (its newest version), `name@version`, `name@live` or an exported folder.

        With `wanted`, its kind or its role must be one of those.
        """
        known = self.names()
        if model in known:
            bundle = known[model]
        elif (Location.of(model) / MANIFEST).exists():
            bundle = Bundle.open(Location.of(model))
        else:
            raise UsageError(self._not_found(model))
        if wanted is not None and {bundle.manifest.kind, bundle.manifest.role}.isdisjoint(wanted):
            raise UsageError(
                f"{bundle.id} is a {bundle.manifest.kind}, but this needs a {' or '.join(wanted)}"
            )
        return bundle

    def registered(self, model: str, wanted: Collection[str] | None = None) -> Bundle:
        """As `get`, but an exported folder is imported first: rows must name a model of this lake."""
        bundle = self.get(model, wanted)
        return bundle if bundle.is_registered else Importer(self).host(bundle)

    def version(self, model: str) -> Bundle:
        """As `get`, but only of this lake: an exported folder stands for the version that it is a copy of."""
        bundle = self.get(model)
        if not (found := bundle if bundle.is_registered else find_twin(bundle, self.all())):
            raise UsageError(f"{model} is not a model of {self._root}: add it with `surglake models import`")
        return found

    def _not_found(self, model: str) -> str:
        history, name = self.history(), model.partition("@")[0]
        if model in history.removed:
            return f"{model} has been removed"
        if versions := history.versions[name]:
            return f"There is no {model} (versions: {', '.join(versions)})"
        choices = ", ".join(b.id for b in self.newest().values()) or "none; make one with `surglake fit`"
        return f"{model!r} is neither an exported folder nor a model in {self._root} (models: {choices})"

    def choose(self, role: Role, dataset: str, model: str | None = None) -> Bundle | None:
        """`model` if given; else the only one in this role trained on `dataset`, or the only one at all."""
        if model is not None:
            return self.registered(model, [role])
        choices = self._originals(role)
        choices = [bundle for bundle in choices if bundle.manifest.dataset == dataset] or choices
        if len(choices) > 1:
            raise UsageError(
                f"Several {role}s fit: name one of {', '.join(b.manifest.name for b in choices)}"
            )
        return choices[0] if choices else None

    def only(self, role: Role) -> Bundle:
        """For a command that was given no model."""
        choices = self._originals(role)
        if len(choices) != 1:
            names = (
                ", ".join(bundle.manifest.name for bundle in choices) or "none; make one with `surglake fit`"
            )
            raise UsageError(f"Name a model with the option `model` (choices: {names})")
        return choices[0]

    def _originals(self, role: Role) -> list[Bundle]:
        """An int8 copy is taken without being named only where there is nothing else."""
        bundles = [bundle for bundle in self.residents().values() if bundle.manifest.role == role]
        return [bundle for bundle in bundles if not bundle.manifest.quantized] or bundles

    def check_name(self, name: str, kind: str) -> None:
        if not re.fullmatch(NAME_PATTERN, name):
            raise UsageError(f"A model name is up to 100 letters, digits, '.', '_' and '-', not {name!r}")
        taken = self.newest().get(name)
        if taken is not None and taken.manifest.kind != kind:
            raise UsageError(f"{name!r} already names a {taken.manifest.kind}: give this {kind} another name")

    def up_to_date(self, manifest: Manifest) -> Bundle | None:
        """The newest version of its name, if that has the same recipe and whole weights."""
        newest = self.newest().get(manifest.name)
        if newest is None or not newest.manifest.has_recipe_of(manifest):
            return None
        if newest.damage():
            _log.warning("The weights of %s are damaged, so it is made again", newest.id)
            return None
        return newest

    def register(self, manifest: Manifest, weights: bytes) -> Bundle:
        """Store the next version of `manifest.name`, unless its newest is the same model.

        If these are the very weights that a damaged version has lost, it gets them back instead.
        """
        self.check_name(manifest.name, manifest.kind)
        manifest = manifest.model_copy(update={"weights_sha256": digest_of(weights)})
        repeats = [bundle for bundle in self.all() if _repeats(manifest, bundle.manifest)]
        damaged = {bundle.id: bundle for bundle in repeats if bundle.damage()}
        lost = [b for b in damaged.values() if b.manifest.weights_sha256 == manifest.weights_sha256]
        for bundle in lost:
            (bundle.folder / WEIGHTS).write_bytes(weights)
            _log.info("Restored the weights of %s", bundle.id)
        if lost:
            return lost[-1]
        folder, final = f"{BUNDLES}/{uuid.uuid4().hex}", manifest
        (self._root / folder / WEIGHTS).write_bytes(weights)

        def decide(models: pa.Table) -> tuple[list[Row], list[Key]]:
            nonlocal final
            bundles = self._bundles(models)
            history = History(bundles, self._rows.read(MODEL_EVENTS))
            newest, unusable = _newest(bundles).get(manifest.name), {*damaged, *history.removed}
            if newest and newest.id not in unusable and _repeats(manifest, newest.manifest):
                final = newest.manifest
                return [], []
            if gone := history.removed.intersection(manifest.parents.values()):
                raise SurglakeError(f"{manifest.name} reads {gone.pop()}, which has been removed")
            if newest:
                self._live.change(lambda history: history.hold(manifest.name))
            final = manifest.model_copy(update={"version": history.last_number(manifest.name) + 1})
            (self._root / folder / MANIFEST).write_bytes(final.model_dump_json(indent=2).encode())
            return [_row(final, folder)], []

        self._rows.transact(MODELS, decide)
        return self.get(final.id)

    def add(self, bundle: Bundle, name: str | None = None) -> Bundle:
        """Import an exported model with its parents. One that is already here is not copied again."""
        return Importer(self).add(bundle, name)

    def promote(
        self, model: str, *, forced: bool = False, over: str | None = None, action: Action = "promote"
    ) -> Bundle:
        """Put a version into service, with no comparison. It fails if `over` is no longer the live one."""
        bundle = self.version(model)
        self._live.promote(bundle, forced, over, action)
        return bundle

    def rollback(self, name: str) -> Bundle:
        """Put back the version that was live before the present one. Each call goes one further back."""
        if (own := self.version(name).manifest.name) != name:
            raise UsageError(
                f"Roll back the name alone, {own}. To choose a version, use `surglake models promote`"
            )
        return self._live.rollback(name)

    def retire(self, bundle: Bundle, force: bool = False) -> None:
        """The first step of `remove_model`: from now on it cannot go live or be built on."""
        self._live.retire(bundle, force)

    def delete(self, bundle: Bundle) -> None:
        """The last step."""

        def decide(models: pa.Table) -> tuple[list[Row], list[Key]]:
            refuse_parent(bundle, self._bundles(models))
            return [], [(bundle.id,)]

        self._rows.transact(MODELS, decide)
        bundle.folder.delete_folder()

    def imported(self) -> set[str]:
        """The versions that came from another lake."""
        return imported_ids(self.all(), self._rows)

    def pins(self) -> dict[str, dict[str, int]]:
        """By model: the versions of this lake's tables that it read. An imported model read none."""
        bundles = self.all()
        imported = imported_ids(bundles, self._rows)
        return {b.id: b.manifest.table_versions for b in bundles if b.id not in imported}


def _repeats(new: Manifest, known: Manifest) -> bool:
    """A training repeats a recipe. An import repeats weights: the same recipe can give others elsewhere."""
    if (new.name, new.parents) != (known.name, known.parents):
        return False
    if new.imported_as:
        return new.weights_sha256 == known.weights_sha256 and new.construction() == known.construction()
    return new.has_recipe_of(known)


def _newest(bundles: list[Bundle]) -> dict[str, Bundle]:
    return {b.manifest.name: b for b in sorted(bundles, key=lambda bundle: bundle.manifest.version)}


def _row(manifest: Manifest, folder: str) -> Row:
    return {
        **manifest.model_dump(include={"name", "version", "kind", "dataset", "fingerprint", "created_at"}),
        "model": manifest.id,
        "seed": manifest.settings.get("seed"),
        "settings": json.dumps(manifest.settings),
        "parents": list(manifest.parents.values()),
        "table_versions": list(manifest.table_versions.items()),
        "folder": folder,
        "manifest": manifest.model_dump_json(),
    }
