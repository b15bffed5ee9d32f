"""A model as files: `manifest.json`, `weights.safetensors`, and when exported, a folder for each parent."""

import json
from dataclasses import dataclass, field

from pydantic import ValidationError

from surglake.storage import Location
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.manifest import BUNDLE_FORMAT_VERSION, Manifest, Role

MANIFEST, WEIGHTS = "manifest.json", "weights.safetensors"


@dataclass(frozen=True)
class Bundle:
    """Small and picklable: the weights are read only when a network is built from it."""

    manifest: Manifest
    folder: Location
    parents: dict[Role, "Bundle"] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return self.manifest.id

    @classmethod
    def open(cls, folder: Location) -> "Bundle":
        """An exported model, with its parents."""
        part = cls.open_part(folder)
        return cls(part.manifest, folder, {role: cls.open(folder / role) for role in part.manifest.parents})

    @classmethod
    def open_part(cls, folder: Location) -> "Bundle":
        try:
            values = json.loads((folder / MANIFEST).read_bytes())
            if values["format_version"] > BUNDLE_FORMAT_VERSION:
                raise SurglakeError(f"{folder} was written by a newer surglake: upgrade this one")
            manifest = Manifest.model_validate(values)
            (folder / WEIGHTS).stat()
        except (OSError, ValueError, KeyError, TypeError, ValidationError) as error:
            raise SurglakeError(f"{folder} is not a whole exported model: {error}") from error
        return cls(manifest, folder)

    def read_weights(self) -> bytes:
        return (self.folder / WEIGHTS).read_bytes()

    def export(self, folder: Location) -> None:
        if folder.walk():
            raise UsageError(f"{folder} is not empty: export into a new folder")
        for role, parent in self.parents.items():
            parent.export(folder / role)
        write_bundle(folder, self.manifest, self.read_weights())


def write_bundle(folder: Location, manifest: Manifest, weights: bytes) -> None:
    (folder / WEIGHTS).write_bytes(weights)
    (folder / MANIFEST).write_bytes(manifest.model_dump_json(indent=2).encode())
