"""Files and folders, on a local disk or on S3, behind one picklable type that holds no credentials."""

import errno
import os
import posixpath
import tempfile
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from surglake.storage import s3
from surglake.storage.upload import Upload
from surglake_schemas.errors import StorageError, UsageError

_LOCAL = fs.LocalFileSystem()


@dataclass(frozen=True, order=True)
class Location:
    uri: str
    """An absolute local path, or `s3://bucket/key`. Nothing in it is percent-encoded."""

    @classmethod
    def of(cls, where: "str | os.PathLike[str] | Location") -> "Location":
        if isinstance(where, Location):
            return where
        text = os.fspath(where)
        if text[:5].lower() == "s3://":
            parts = [part for part in text[5:].split("/") if part]
            if not parts or "@" in parts[0]:
                raise UsageError("An S3 address is s3://bucket/prefix. Keys come from the AWS settings")
            return cls(f"s3://{'/'.join(parts)}")
        if text.startswith("file://"):
            return cls(fs.FileSystem.from_uri(text)[1])
        if "://" in text:
            raise UsageError(
                f"Cannot open a {text.partition(':')[0]}:// address: give a path or s3://bucket/key"
            )
        return cls(os.path.abspath(os.path.expanduser(text)))

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.uri}/{name}")

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith("s3://")

    @property
    def path(self) -> str:
        """As `filesystem` names it."""
        return self.uri.removeprefix("s3://")

    @property
    def url(self) -> str:
        """Percent-encoded, for libraries that parse it."""
        return f"{'file' if self.is_local else 's3'}://{quote(self.path)}"

    @property
    def filesystem(self) -> fs.FileSystem:
        return _LOCAL if self.is_local else self.bucket.filesystem()

    @property
    def bucket(self) -> s3.Bucket:
        return s3.bucket(self.path.partition("/")[0])

    @property
    def prefix(self) -> str:
        """What the keys in this S3 folder start with."""
        return f"{self.path}/".partition("/")[2]

    @property
    def name(self) -> str:
        return posixpath.basename(self.uri)

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    @property
    def parent(self) -> "Location":
        return Location(posixpath.dirname(self.uri))

    def exists(self) -> bool:
        return self.filesystem.get_file_info(self.path).type != fs.FileType.NotFound

    def is_folder(self) -> bool:
        return self.filesystem.get_file_info(self.path).type == fs.FileType.Directory

    def stat(self) -> "File":
        info = self.filesystem.get_file_info(self.path)
        if not info.is_file:
            raise FileNotFoundError(f"There is no file {self}")
        return File(self, info.size, info.mtime_ns)

    def walk(self) -> list["File"]:
        """Every file below this folder, in one listing; none if there is no such folder."""
        found = self.filesystem.get_file_info(
            fs.FileSelector(self.path, allow_not_found=True, recursive=True)
        )
        scheme = self.uri.removesuffix(self.path)
        return sorted(File(Location(scheme + i.path), i.size, i.mtime_ns) for i in found if i.is_file)

    def open(self) -> pa.NativeFile:
        """Seekable, for reading."""
        return _LOCAL.open_input_file(self.path) if self.is_local else self.bucket.open(self.path)

    def create(self) -> "pa.NativeFile | Upload":
        """For a `with` block."""
        if not self.is_local:
            return self.bucket.create(self.prefix.removesuffix("/"))
        self.parent.make_folder()
        return _LOCAL.open_output_stream(self.path, compression=None)

    def make_folder(self) -> None:
        if self.is_local and not os.path.isdir(self.path):
            self.parent.make_folder()
            os.makedirs(self.path, exist_ok=True)
            _fsync(self.parent.path)

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def write_bytes(self, data: bytes) -> None:
        """A reader sees the old content or the new, never a part."""
        target = Location(f"{self.uri}.{uuid.uuid4().hex}.part") if self.is_local else self
        with target.create() as file:
            file.write(data)
        if self.is_local:
            _fsync(target.path)
            os.replace(target.path, self.path)
            _fsync(self.parent.path)

    def sync(self) -> None:
        """Make a file and its name outlast a power cut. A bucket has done so before it answers."""
        if self.is_local:
            _fsync(self.path)
            _fsync(self.parent.path)

    def lacks_hard_links(self) -> bool:
        """Of a folder that can be written to. exFAT and some network shares have none."""
        if not self.is_local:
            return False
        with suppress(OSError), tempfile.TemporaryDirectory(dir=self.path, prefix="_probe") as scratch:
            (file := Path(scratch, "file")).touch()
            try:
                os.link(file, Path(scratch, "link"))
            except OSError as error:
                return error.errno != errno.ENOSPC
        return False

    def delete(self) -> None:
        if self.is_local:
            Path(self.path).unlink(missing_ok=True)
        else:
            self.bucket.delete(self.prefix.removesuffix("/"))

    def try_deleting_old_versions(self) -> None:
        """Of what this folder held, if its bucket keeps them. Only those who erase need the right to."""
        if not self.is_local:
            with suppress(StorageError):
                self.bucket.delete_old_versions(self.prefix)

    def delete_folder(self) -> None:
        if self.is_local:
            with suppress(FileNotFoundError):
                _LOCAL.delete_dir(self.path)
        else:
            for file in self.walk():
                file.location.delete()


def _fsync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some shares cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


@dataclass(frozen=True, order=True)
class File:
    location: Location
    size: int
    mtime_ns: int
