"""A frozen trunk's patches, kept so that a new tool spotter needs no new pass of the trunk.

It is only a cache: any file may be missing, and what is missing is computed again. A file holds a few
consecutive frames, at `patches/<video>/<its frames' fingerprint>/<trunk and dataset>/<start>-<stop>.npz`.
"""

import hashlib
import io
import os
import re
import shutil
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np
from safetensors import deserialize

from surglake.lake.erased import read_erased
from surglake.lake.layout import PATCHES
from surglake.lake.log_files import in_parallel
from surglake.lake.samples import Stored
from surglake.storage import File, Location
from surglake_schemas.errors import DamageError, StorageError, UsageError
from surglake_schemas.manifest import INT8, Manifest
from surglake_schemas.records import fingerprint, video_key

if TYPE_CHECKING:
    from surglake.lake import Lake

LIMIT_VARIABLE = "SURGLAKE_PATCH_CACHE_GB"
_DEFAULT_GB = 8
_HEADS = ("spotter.", "phase_head.", "tool_head.")
Name = TypeVar("Name")
Arrays = Mapping[str, np.ndarray]


class Chunk(NamedTuple):
    rows: range
    location: Location

    def read(self) -> dict[str, np.ndarray]:
        """Raises `DamageError` if it has gone, or fails the archive's own checksums."""
        try:
            with np.load(io.BytesIO(self.location.read_bytes())) as arrays:
                return dict(arrays)
        except (FileNotFoundError, zipfile.BadZipFile, ValueError, EOFError, NotImplementedError) as error:
            raise DamageError(f"{self.location} is missing, cut off or altered") from error


@dataclass(frozen=True)
class PatchCache:
    """Of one trunk. Small and picklable, for workers."""

    root: Location
    trunk: str
    limit_bytes: int

    @staticmethod
    def suits(manifest: Manifest) -> bool:
        """Whether this backbone has patches that its next version will share."""
        settings = manifest.settings
        is_frozen = manifest.kind == "backbone" and settings["frozen"] and manifest.precision != INT8
        return bool(is_frozen and settings["architecture"] != "alexnet" and _limit_bytes())

    @classmethod
    def of(cls, root: Location, manifest: Manifest, weights: bytes) -> "PatchCache":
        """The trunk is known by its weights, and by all that decides which pixels it is shown."""
        digest = hashlib.sha256()
        for name, tensor in sorted(deserialize(weights), key=lambda pair: pair[0]):
            if not name.startswith(_HEADS):
                digest.update(tensor["data"])
        shown = {name: manifest.settings.get(name) for name in ("architecture", "size_px", "find_picture")}
        return cls(root, fingerprint(digest.hexdigest(), shown, manifest.kind_revision), _limit_bytes())

    def chunks(self, videos: Mapping[Name, Stored]) -> dict[Name, list[Chunk]]:
        """For those of these frames that have any: in order, and not overlapping."""
        owners = {self._folder(frames): name for name, frames in videos.items()}
        found: dict[Name, list[Chunk]] = {}
        for chunk in filter(None, map(_chunk, (self.root / PATCHES).walk())):
            if (name := owners.get(chunk.location.parent)) is not None:
                earlier = found.setdefault(name, [])
                if not earlier or earlier[-1].rows.stop <= chunk.rows.start:
                    earlier.append(chunk)
        return found

    def make_room(self, dataset: str) -> bool:
        """Whether more may be written. What other trunks and datasets left gives way, the oldest first.

        Its own files stay: a pass over all videos would otherwise push out each one before it is needed.
        """
        files = list(filter(_is_ours, (self.root / PATCHES).walk()))
        own = fingerprint(self.trunk, dataset)
        size, limit = sum(file.size for file in files), self.limit_bytes
        if self.root.is_local:
            limit = min(limit, (size + shutil.disk_usage(self.root.path).free) // 2)
        for file in sorted(files, key=lambda file: file.mtime_ns):
            if size >= limit and file.location.parent.name != own:
                file.location.delete()
                size -= file.size
        return size < limit

    def write(self, frames: Stored, chunks: Iterable[tuple[range, Arrays]]) -> None:
        """A store that is full or refuses costs only the cache."""
        folder = self._folder(frames)
        with suppress(OSError, StorageError):
            for rows, arrays in chunks:
                np.savez(content := io.BytesIO(), **cast(Any, arrays))
                (folder / f"{rows.start:010d}-{rows.stop:010d}.npz").write_bytes(content.getvalue())
        # An erasure bans first and deletes second, so either it finds these files or we find its ban.
        if read_erased(self.root).covers(frames.slot.partition):
            folder.parent.parent.delete_folder()

    def _folder(self, frames: Stored) -> Location:
        slot = frames.slot
        video = video_key(slot.dataset, slot.video_id)
        return self.root / PATCHES / video / slot.fingerprint / fingerprint(self.trunk, slot.dataset)


def stale_patches(lake: "Lake") -> list[Location]:
    """The folders of frames that have been replaced or removed."""
    folders = {file.location.parent.parent for file in (lake.root / PATCHES).walk() if _is_ours(file)}
    current = {(video.key, video.fingerprint) for video in lake.videos()} if folders else set()
    return sorted(folder for folder in folders if (folder.parent.name, folder.name) not in current)


def drop_stale_patches(lake: "Lake") -> list[Location]:
    for folder in (stale := stale_patches(lake)):
        folder.delete_folder()
        if not folder.parent.walk():
            folder.parent.delete_folder()
    return stale


def altered_patches(lake: "Lake") -> list[Location]:
    """It reads them all."""

    def is_altered(chunk: Chunk) -> bool:
        try:
            chunk.read()
        except DamageError:
            return True
        return False

    chunks = list(filter(None, map(_chunk, (lake.root / PATCHES).walk())))
    return [chunk.location for chunk, bad in zip(chunks, in_parallel(is_altered, chunks), strict=True) if bad]


def _is_ours(file: File) -> bool:
    """A folder of the user's own may have the same name."""
    return bool(re.search(rf"/{PATCHES}(/[0-9a-f]{{20}}){{3}}/\d+-\d+\.npz[^/]*$", file.location.uri))


def _chunk(file: File) -> Chunk | None:
    if not _is_ours(file) or file.location.suffix != ".npz":
        return None
    return Chunk(range(*map(int, file.location.stem.split("-"))), file.location)


def _limit_bytes() -> int:
    given = os.environ.get(LIMIT_VARIABLE) or str(_DEFAULT_GB)
    if not re.fullmatch(r"\d+(\.\d+)?", given):
        raise UsageError(f"{LIMIT_VARIABLE} must be a number of gigabytes, such as 8 or 0, not {given!r}")
    return round(float(given) * 1e9)
