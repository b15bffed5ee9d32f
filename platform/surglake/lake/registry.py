"""The model registry: a row in `models` for each version, and its files under `bundles/`."""

import json
import re
import uuid
from collections.abc import Collection, Mapping

import pyarrow as pa

from surglake.bundle import BUNDLES, MANIFEST, WEIGHTS, Bundle, digest_of
from surglake.lake.datasets import datasets_in, with_current_names
from surglake.lake.rows import Key, Row, Rows
from surglake.lake.service import History, Service
from surglake.storage import Location
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import NAME_PATTERN, Kind, Manifest
from surglake_schemas.tables import DATASETS, MODEL_EVENTS, MODELS


class Registry:
    def __init__(self, root: Location, rows: Rows) -> None:
        self._root, self._rows = root, rows
        self._service = Service(rows, self.all)

    def all(self, table_version: int | None = None) -> list[Bundle]:
        """Every version, oldest first."""
        return self._bundles(self._rows.read(MODELS, table_version))

    def _bundles(self, models: pa.Table) -> list[Bundle]:
        bundles: dict[str, Bundle] = {}
        datasets = datasets_in(self._rows.read(DATASETS))
        for row in models.sort_by("created_at").select(["folder", "manifest"]).to_pylist():
            manifest = with_current_names(Manifest.model_validate_json(row["manifest"]), datasets)
            bundles[manifest.id] = Bundle(manifest, self._root / row["folder"], is_registered=True)
        for bundle in bundles.values():
            bundle.parents.update({role: bundles[parent] for role, parent in bundle.manifest.parents.items()})
        return list(bundles.values())

    def newest(self) -> dict[str, Bundle]:
        """The newest version of each name."""
        return _newest(self.all())

    def live(self, table_versions: Mapping[str, int] | None = None) -> dict[str, Bundle]:
        """The version of each name that is in service."""
        versions = table_versions or {}
        bundles = self.all(versions.get(MODELS.name))
        return History(bundles, self._rows.read(MODEL_EVENTS, versions.get(MODEL_EVENTS.name))).live()

    def names(self) -> dict[str, Bundle]:
        """By everything that names a version: `name` (its newest), `name@version` and `name@live`."""
        bundles = self.all()
        live = History(bundles, self._rows.read(MODEL_EVENTS)).live()
        return {
            **_newest(bundles),
            **{bundle.id: bundle for bundle in bundles},
            **{f"{name}@live": bundle for name, bundle in live.items()},
        }

    def promote(self, model: str, *, forced: bool = False, over: str | None = None) -> Bundle:
        """Put a version into service, with no comparison. It fails if `over` is no longer the live one."""
        bundle = self.get(model)
        self._service.promote(bundle, forced, over)
        return bundle

    def get(self, model: str, kinds: Collection[Kind] | None = None) -> Bundle:
        """`model` is a name (its newest version), `name@version`, `name@live` or an exported folder."""
        known = self.names()
        if model in known:
            bundle = known[model]
        elif (Location.of(model) / MANIFEST).exists():
            bundle = Bundle.open(Location.of(model))
        else:
            choices = ", ".join(b.id for b in self.newest().values()) or "none; make one with `surglake fit`"
            raise UsageError(
                f"{model!r} is neither an exported folder nor a model in {self._root} (models: {choices})"
            )
        if kinds is not None and bundle.manifest.kind not in kinds:
            raise UsageError(
                f"{bundle.id} is a {bundle.manifest.kind}, but this needs a {' or '.join(kinds)}"
            )
        return bundle

    def registered(self, model: str, kinds: Collection[Kind] | None = None) -> Bundle:
        """As `get`, but an exported folder is imported first: rows must name a model of this lake."""
        bundle = self.get(model, kinds)
        return bundle if bundle.is_registered else self.add(bundle)

    def choose(self, kind: Kind, dataset: str, model: str | None = None) -> Bundle | None:
        """`model` if given; else the only `kind` trained on `dataset`, or the only one at all."""
        if model is not None:
            return self.registered(model, [kind])
        choices = self._originals([kind])
        choices = [bundle for bundle in choices if bundle.manifest.dataset == dataset] or choices
        if len(choices) > 1:
            raise UsageError(
                f"Several {kind}s fit: name one of {', '.join(b.manifest.name for b in choices)}"
            )
        return choices[0] if choices else None

    def only(self, kinds: Collection[Kind]) -> Bundle:
        """For a command that was given no --model."""
        choices = self._originals(kinds)
        if len(choices) != 1:
            names = (
                ", ".join(bundle.manifest.name for bundle in choices) or "none; make one with `surglake fit`"
            )
            raise UsageError(f"Name a model with --model (choices: {names})")
        return choices[0]

    def _originals(self, kinds: Collection[Kind]) -> list[Bundle]:
        """An int8 copy is taken without being named only where there is nothing else."""
        bundles = [bundle for bundle in self.newest().values() if bundle.manifest.kind in kinds]
        return [bundle for bundle in bundles if not bundle.manifest.quantized] or bundles

    def check_name(self, name: str, kind: Kind) -> None:
        if not re.fullmatch(NAME_PATTERN, name):
            raise UsageError(f"A model name is up to 100 letters, digits, '.', '_' and '-', not {name!r}")
        taken = self.newest().get(name)
        if taken is not None and taken.manifest.kind != kind:
            raise UsageError(f"{name!r} already names a {taken.manifest.kind}: give this {kind} another name")

    def register(self, manifest: Manifest, weights: bytes) -> Bundle:
        """Store the next version of `manifest.name`, unless its newest has the same fingerprint."""
        self.check_name(manifest.name, manifest.kind)
        folder = f"{BUNDLES}/{uuid.uuid4().hex}"
        (self._root / folder / WEIGHTS).write_bytes(weights)
        final = manifest = manifest.model_copy(update={"weights_sha256": digest_of(weights)})

        def decide(models: pa.Table) -> tuple[list[Row], list[Key]]:
            nonlocal final
            rows = models.select(["name", "version", "fingerprint"]).to_pylist()
            version, made_from = max(
                ((row["version"], row["fingerprint"]) for row in rows if row["name"] == manifest.name),
                default=(0, None),
            )
            repeated = bool(made_from) and made_from == manifest.fingerprint
            final = manifest.model_copy(update={"version": version if repeated else version + 1})
            if repeated:
                return [], []
            if version:
                self._service.hold(manifest.name)
            (self._root / folder / MANIFEST).write_bytes(final.model_dump_json(indent=2).encode())
            return [_row(final, folder)], []

        self._rows.transact(MODELS, decide)
        return self.get(final.id)

    def add(self, bundle: Bundle, name: str | None = None) -> Bundle:
        """Import an exported model with its parents. One that is already here is not copied again."""
        name = name or bundle.manifest.name
        identity = (name, bundle.manifest.fingerprint, bundle.manifest.created_at)
        for known in self.all():
            if (known.manifest.name, known.manifest.fingerprint, known.manifest.created_at) == identity:
                return known
        renamed = {parent.id: self.add(parent).id for parent in bundle.parents.values()}
        update = {
            "name": name,
            "parents": {role: renamed[parent] for role, parent in bundle.manifest.parents.items()},
            "inputs": {
                table: renamed.get(source, source) for table, source in bundle.manifest.inputs.items()
            },
        }
        return self.register(bundle.manifest.model_copy(update=update), bundle.read_weights())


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
