"""A model as files: `manifest.json`, `weights.safetensors`, and when exported, a folder for each parent."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic import ValidationError
from safetensors import SafetensorError, deserialize

from surglake.storage import Location
from surglake_schemas.errors import DamagedModel, SurglakeError, UsageError
from surglake_schemas.manifest import BUNDLE_FORMAT_VERSION, Manifest, Role

MANIFEST, WEIGHTS = "manifest.json", "weights.safetensors"
_MEND_EXPORT = "Copy the folder again, or make a new one with `surglake models export`"


def digest_of(weights: bytes) -> str:
    return hashlib.sha256(weights).hexdigest()


@dataclass(frozen=True)
class Bundle:
    """Small and picklable: the weights are read only when a network is built from it."""

    manifest: Manifest
    folder: Location
    parents: dict[Role, "Bundle"] = field(default_factory=dict)
    is_registered: bool = False
    """Whether it is a version in a lake, and not a folder outside one."""

    @property
    def id(self) -> str:
        return self.manifest.id

    @property
    def spotted_tools(self) -> list[str]:
        """Those that a phase model's `tools` output scores. They are its backbone's."""
        backbone = self.parents.get("backbone")
        return backbone.manifest.tools if backbone and backbone.manifest.spots_tools else []

    @property
    def finds_picture(self) -> bool:
        """Whether any of its image networks is shown only the camera's picture."""
        return any(part.manifest.finds_picture for part in self.lineage())

    def lineage(self) -> Iterator["Bundle"]:
        """Itself, then every model that it builds on."""
        yield self
        for parent in self.parents.values():
            yield from parent.lineage()

    @classmethod
    def open(cls, folder: Location) -> "Bundle":
        """An exported model, with its parents."""
        manifest = cls.open_part(folder).manifest
        parents = {role: cls.open(folder / role) for role in manifest.parents}
        for role, parent in parents.items():
            digest = parent.manifest.weights_sha256
            if parent.id != manifest.parents[role] or manifest.parent_sha256.get(role, digest) != digest:
                raise DamagedModel(
                    f"{parent.folder} is not the {role} that {manifest.id} was trained with. {_MEND_EXPORT}"
                )
        return cls(manifest, folder, parents)

    @classmethod
    def open_part(cls, folder: Location) -> "Bundle":
        try:
            values = json.loads((folder / MANIFEST).read_bytes())
            if values["format_version"] > BUNDLE_FORMAT_VERSION:
                raise SurglakeError(f"{folder} was written by a newer surglake: upgrade this one")
            manifest = Manifest.model_validate(values)
            (folder / WEIGHTS).stat()
        except (FileNotFoundError, ValueError, KeyError, TypeError, ValidationError) as error:
            raise DamagedModel(f"{folder} is not a whole exported model: {error}. {_MEND_EXPORT}") from error
        return cls(manifest, folder)

    def read_weights(self) -> bytes:
        """Raises `DamagedModel` unless they are the ones that the manifest names."""
        try:
            weights = (self.folder / WEIGHTS).read_bytes()
        except FileNotFoundError:
            raise self._damaged("missing") from None
        if self.manifest.weights_sha256:
            if digest_of(weights) != self.manifest.weights_sha256:
                raise self._damaged("cut short or altered")
        elif not _is_safetensors(weights):
            raise self._damaged("cut short or altered")
        return weights

    def digest(self) -> str:
        """Of its weights. An early manifest names none, and then the file is read."""
        return self.manifest.weights_sha256 or digest_of(self.read_weights())

    def damage(self) -> str | None:
        """What is wrong with its own weights, and how to mend it. It reads them whole."""
        try:
            self.read_weights()
        except DamagedModel as error:
            return str(error)
        return None

    def check(self) -> None:
        """Raise `DamagedModel` unless it and its parents are whole."""
        for part in self.lineage():
            part.read_weights()

    def is_whole(self) -> bool:
        return not any(part.damage() for part in self.lineage())

    def export(self, folder: Location) -> None:
        if folder.walk():
            raise UsageError(f"{folder} is not empty: export into a new folder")
        self.check()
        for role, parent in self.parents.items():
            parent.export(folder / role)
        digests = {role: parent.digest() for role, parent in self.parents.items()}
        write_bundle(folder, self.manifest.model_copy(update={"parent_sha256": digests}), self.read_weights())

    def _damaged(self, how: str) -> DamagedModel:
        mend = _MEND_EXPORT
        if self.is_registered:
            maker = "`surglake fit` or `surglake train` that made it"
            if self.manifest.imported_as:
                maker = "`surglake models import` that brought it"
            elif self.manifest.quantized:
                maker = "`surglake quantize` that made it"
            mend = (
                f"Restore the file from a backup, or rerun the {maker}. "
                f"If that adds a version, `surglake models remove {self.id}`"
            )
        return DamagedModel(f"The weights of {self.id} are {how} ({self.folder / WEIGHTS}). {mend}")


def _is_safetensors(weights: bytes) -> bool:
    try:
        deserialize(weights)
    except SafetensorError:
        return False
    return True


def write_bundle(folder: Location, manifest: Manifest, weights: bytes) -> Bundle:
    manifest = manifest.model_copy(update={"weights_sha256": digest_of(weights)})
    (folder / WEIGHTS).write_bytes(weights)
    (folder / MANIFEST).write_bytes(manifest.model_dump_json(indent=2).encode())
    return Bundle(manifest, folder)
