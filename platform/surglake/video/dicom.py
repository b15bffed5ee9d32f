"""The video inside a DICOM file. Its tags name the patient, so all but the frame time are skipped unread."""

import io
import struct
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, BinaryIO

_PREAMBLE_BYTES = 128
_VIDEO_SYNTAXES = tuple(f"1.2.840.10008.1.2.4.{number}" for number in range(100, 109))
"""MPEG-2, H.264 and HEVC. Each has a twin that ends in `.1`, for a stream in several fragments."""
_FRAME_TIME, _PIXEL_DATA = 0x00181063, 0x7FE00010
_ITEM = (0xFFFE, 0xE000)
_MAX_FRAGMENTS = 1_000_000


class NotDicomVideo(ValueError):
    """Its message follows the file's name."""


def is_dicom(file: BinaryIO) -> bool:
    file.seek(0)
    head = file.read(_PREAMBLE_BYTES + 4)
    file.seek(0)
    return head[_PREAMBLE_BYTES:] == b"DICM"


def holds_video(file: BinaryIO) -> bool:
    """For a DICOM file, which is left at the start of its data set. Most hold still images or reports."""
    file.seek(_PREAMBLE_BYTES + 4)
    with _parsing() as read_dataset:
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2, defer_size=256)
        return str(meta.get("TransferSyntaxUID", "")).removesuffix(".1") in _VIDEO_SYNTAXES


@contextmanager
def _parsing() -> Iterator[Any]:
    """pydicom's warnings and errors may quote a tag."""
    from pydicom.filereader import read_dataset

    try:
        with warnings.catch_warnings(action="ignore"):
            yield read_dataset
    except (ValueError, TypeError, KeyError, EOFError, OSError, RuntimeError, struct.error):
        raise NotDicomVideo("is a DICOM file whose header is damaged") from None


class DicomStream(io.RawIOBase):
    """The fragments of the pixel data, joined: a file as FFmpeg knows them."""

    def __init__(self, file: BinaryIO) -> None:
        if not holds_video(file):
            raise NotDicomVideo("is a DICOM file with no MPEG-2, H.264 or HEVC video in it")
        with _parsing() as read_dataset:
            timing = read_dataset(
                file, False, True, stop_when=lambda tag, *_: tag == _PIXEL_DATA, specific_tags=[_FRAME_TIME]
            )
            frame_ms = float(timing.get("FrameTime") or 0)
        self.fps = 1000 / frame_ms if 1 <= frame_ms <= 10_000 else None
        """For a bare stream that states no rate of its own."""
        self._file, self._position = file, 0
        # The first item is a table of offsets, which a video leaves empty.
        self._fragments = list(_items(file))[1:]
        if not self._fragments:
            raise NotDicomVideo("is a DICOM file that was cut off before its video")
        self._starts = [0, *accumulate(size for _, size in self._fragments)]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._starts[-1])[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._starts[-1]:
            return 0
        fragment = bisect_right(self._starts, self._position) - 1
        (offset, size), skipped = self._fragments[fragment], self._position - self._starts[fragment]
        self._file.seek(offset + skipped)
        data = self._file.read(min(len(buffer), size - skipped))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _items(file: BinaryIO) -> Iterator[tuple[int, int]]:
    """Where each item of the pixel data begins, and its size. The last may be cut off."""
    position = file.tell() + 12  # The element's tag, type and undefined length.
    file.seek(0, io.SEEK_END)
    end = file.tell()
    for _ in range(_MAX_FRAGMENTS):
        if position + 8 > end:
            return
        file.seek(position)
        *tag, size = struct.unpack("<HHI", file.read(8))
        if tuple(tag) != _ITEM:
            return
        yield position + 8, min(size, end - position - 8)
        position += 8 + size
    raise NotDicomVideo(f"is a DICOM file over the limit of {_MAX_FRAGMENTS:,} fragments")
