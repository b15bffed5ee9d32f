"""Telling files apart: by their listing, which is free, and by their bytes."""

from collections.abc import Iterable, Sequence

import xxhash

from surglake.readers.coco.drawing import Drawing
from surglake.storage import File
from surglake_schemas.records import fingerprint

_CHUNK_BYTES = 8 << 20


def stamp(files: Iterable[File]) -> str:
    return fingerprint([(file.location.name, file.size, file.mtime_ns) for file in files])


def size_prefix(files: Sequence[File]) -> str:
    """A content hash starts with it, so a dry run reads only files that could be copies of others."""
    return f"{sum(file.size for file in files):x}-"


def content_hash(files: Sequence[File]) -> str:
    digest = xxhash.xxh3_128()
    for file in files:
        if isinstance(file, Drawing):
            digest.update(file.data)
            continue
        with file.location.open() as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                digest.update(chunk)
    return size_prefix(files) + digest.hexdigest()


def part_hashes(videos: Sequence[File]) -> list[str] | None:
    """What each file of a surgery in several would have as its content hash, were it loaded alone."""
    return [content_hash([file]) for file in videos] if len(videos) > 1 else None
