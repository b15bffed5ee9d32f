"""Bringing an exported model into a lake. Two models are the same only if their weights are."""

import logging
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from surglake.bundle import WEIGHTS, Bundle
from surglake.lake.rows import Rows
from surglake_schemas.errors import DamagedModel
from surglake_schemas.manifest import TRAINING, Manifest
from surglake_schemas.records import fingerprint
from surglake_schemas.tables import DATASETS, METRICS

if TYPE_CHECKING:
    from surglake.lake.registry import Registry


@dataclass
class Importer:
    registry: "Registry"
    added: list[str] = field(default_factory=list)
    """The versions that it has registered, parents first."""
    mended: list[str] = field(default_factory=list)
    """Those that were here, damaged, and have their weights back."""

    def add(self, bundle: Bundle, name: str | None = None) -> Bundle:
        """As the next version of `name`, by default its own, unless one of its versions is this model."""
        name = name or bundle.manifest.name
        self.registry.check_name(name, bundle.manifest.kind)
        bundle.check()
        named = [known for known in self.registry.all() if known.manifest.name == name]
        if (twin := find_twin(bundle, named)) is None:
            return self._copy(bundle, name, guest=False)
        self._mend(twin, bundle)
        if name not in self.registry.live():  # It was a guest, and is now the name's first version.
            self.registry.promote(twin.id, action="register")
        return twin

    def host(self, bundle: Bundle) -> Bundle:
        """For a command that was given a folder. It must not displace a model that is here."""
        bundle.check()
        if twin := find_twin(bundle, self.registry.all()):
            return self._mend(twin, bundle)
        name, role = bundle.manifest.name, bundle.manifest.role
        is_taken = name in self.registry.newest()
        has_rival = any(live.manifest.role == role for live in self.registry.live().values())
        hosted = self._copy(bundle, _own_name(bundle) if is_taken else name, guest=is_taken or has_rival)
        logging.getLogger("surglake").info("Imported %s as %s", bundle.folder, hosted.id)
        return hosted

    def _copy(self, bundle: Bundle, name: str, guest: bool) -> Bundle:
        manifest, renamed = bundle.manifest, {}
        for role, parent in bundle.parents.items():
            wanted = parent.manifest.name if name == manifest.name else f"{name[:89]}-{role}"
            renamed[parent.id] = self._parent(parent, wanted, guest).id
        update = {
            "name": name,
            "parents": {role: renamed[parent] for role, parent in manifest.parents.items()},
            "inputs": {table: renamed.get(source, source) for table, source in manifest.inputs.items()},
            "imported_as": manifest.id,
            "guest": guest,
            "parent_sha256": {},
            "table_versions": {},  # They count the commits of another lake.
        }
        copy = self.registry.register(manifest.model_copy(update=update), bundle.read_weights())
        self.added.append(copy.id)
        return copy

    def _parent(self, parent: Bundle, name: str, guest: bool) -> Bundle:
        if twin := find_twin(parent, self.registry.all()):
            return self._mend(twin, parent)
        # A new version of a part that was trained here would make the models that read it stale.
        taken = self.registry.newest().get(name)
        if taken and (
            guest or taken.manifest.kind != parent.manifest.kind or taken.id not in self.registry.imported()
        ):
            return self._copy(parent, _own_name(parent), guest=True)
        return self._copy(parent, name, guest)

    def _mend(self, twin: Bundle, bundle: Bundle) -> Bundle:
        for role, parent in twin.parents.items():
            self._mend(parent, bundle.parents[role])
        if twin.damage():
            (twin.folder / WEIGHTS).write_bytes(bundle.read_weights())
            self.mended.append(twin.id)
            logging.getLogger("surglake").info("Restored the weights of %s", twin.id)
        return twin


def find_twin(bundle: Bundle, known: list[Bundle]) -> Bundle | None:
    """The one that gives the same answers as `bundle`; of several, the one with its name and number."""
    likeliest = sorted(
        known, key=lambda b: (b.manifest.name != bundle.manifest.name, b.id != bundle.id, b.manifest.guest)
    )
    return next((other for other in likeliest if _is_twin(other, bundle)), None)


def _is_twin(known: Bundle, bundle: Bundle) -> bool:
    ours, theirs = known.manifest, bundle.manifest
    if ours.construction() != theirs.construction():
        return False
    try:
        ours_digest = known.digest()
    except DamagedModel:  # And it names no digest. The microsecond of its making still tells it apart.
        has_same_weights = (ours.fingerprint, ours.created_at) == (theirs.fingerprint, theirs.created_at)
    else:
        has_same_weights = ours_digest == bundle.digest()
    return has_same_weights and all(_is_twin(known.parents[role], p) for role, p in bundle.parents.items())


def _own_name(bundle: Bundle) -> str:
    """A name that no other model has."""
    parts = [(part.digest(), part.manifest.construction()) for part in bundle.lineage()]
    return f"{bundle.manifest.name[:80]}-{fingerprint(parts)[:8]}"


def imported_ids(bundles: list[Bundle], rows: Rows) -> set[str]:
    """The first release did not mark its imports, but only a training in this lake leaves its curves here."""
    marked = {bundle.id for bundle in bundles if bundle.manifest.imported_as}
    early = [bundle.manifest for bundle in bundles if not bundle.manifest.weights_sha256]
    if not early:
        return marked

    def training(manifest: Manifest) -> str:
        """An int8 copy has its original's."""
        return fingerprint(manifest.table_versions, manifest.settings, manifest.val_score)

    with_curves = set(rows.read(METRICS, protocol=TRAINING)["model"].unique().to_pylist())
    ours = {training(manifest) for manifest in early if manifest.id in with_curves}
    found = marked | {m.id for m in early if m.best_epoch is not None and training(m) not in ours}
    datasets = set(rows.read(DATASETS)["dataset"].to_pylist())
    for pretrained in (manifest for manifest in early if manifest.best_epoch is None):
        readers = {manifest.id for manifest in early if pretrained.id in manifest.parents.values()}
        if pretrained.dataset not in datasets or (readers and readers <= found):
            found.add(pretrained.id)
    return found
