"""The search that ends an erasure. It walks the lake's files, whether or not any table lists them."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from surglake.lake import Lake
from surglake.lake.history import logged_partitions
from surglake.lake.layout import PHANTOM
from surglake.lake.log_files import in_parallel
from surglake.storage import File
from surglake.upkeep.spellings import is_telling, pattern_of
from surglake.upkeep.subject import VIDEO_COLUMNS, Subject
from surglake_schemas.http import LIVE_DATASET
from surglake_schemas.records import video_key
from surglake_schemas.tables import ERASURES, TABLES, SampleTable

_MOST_TEXT_BYTES, _HEAD_BYTES = 32 << 20, 1 << 16
_NUMBERS_AND_PIXELS = (".safetensors", ".pt", ".npz", ".npy", ".mp4")
"""Of these, only the head can hold text."""
_JSON_NUMBER = re.compile(r'(?<=": )-?[\d.]+|(?<=":)-?[\d.]+')
_JSON_ESCAPE = re.compile(r"\\+u([0-9a-fA-F]{4})")


@dataclass(frozen=True)
class Search:
    files: int
    traces: list[str]
    """The files, within the lake, that still hold something of the subject."""


def search(lake: Lake, subject: Subject) -> Search:
    """Every file's name, every cell that is text, and the bytes of other files. It reads no picture."""
    wanted = _Wanted(lake, subject)
    paths = {file.location.uri.removeprefix(f"{lake.root}/"): file for file in lake.root.walk()}
    files = [(path, file) for path, file in paths.items() if not path.startswith(f"{PHANTOM}/")]
    holds = in_parallel(lambda pair: wanted.is_in(*pair), files)
    traces = [path for (path, _), found in zip(files, holds, strict=True) if found]
    for table in (table for table in TABLES.values() if isinstance(table, SampleTable)):
        named = {(p["dataset"], p["video_id"]) for p in logged_partitions(lake.log(table)).values()}
        if not named.isdisjoint(subject.videos):
            traces.append(f"{table.name}/_delta_log")
    return Search(len(files), traces)


class _Wanted:
    def __init__(self, lake: Lake, subject: Subject) -> None:
        self._subject, self._keys = subject, [video_key(*video) for video in subject.videos]
        others = "\n".join(f"{v.dataset}\n{v.video_id}\n{v.source or ''}" for v in lake.videos(status=None))
        names = {*subject.file_names, *(name for home, name in subject.videos if home != LIVE_DATASET)}
        # A plain word, or a name that another video has too, would be found and prove nothing.
        names = {name for name in names if is_telling(name) and not name.isalpha()}
        self._pattern = pattern_of(
            [*subject.identifiers, *(n for n in names if not pattern_of([n]).search(others))]
        )

    def is_in(self, path: str, file: File) -> bool:
        if any(key in path for key in self._keys) or self._is_in_text(path):
            return True
        try:
            if file.location.suffix == ".parquet":
                try:
                    return any(self._is_in_rows(path, rows) for rows in _texts_of(path, file))
                except pa.ArrowInvalid:
                    pass  # Half written, or litter: its bytes are all that there is to go by.
            is_text = file.size <= _MOST_TEXT_BYTES and file.location.suffix not in _NUMBERS_AND_PIXELS
            with file.location.open() as opened:
                text = opened.read(file.size if is_text else min(file.size, _HEAD_BYTES)).decode(
                    errors="ignore"
                )
        except FileNotFoundError:
            return False
        is_upload = any(digest in text for digest in self._subject.hashes) and path.endswith("analysis.json")
        if file.location.suffix not in (".csv", ".txt"):
            text = _JSON_NUMBER.sub("", text)  # A file's size may equal a patient's number.
        return is_upload or self._is_in_text(_JSON_ESCAPE.sub(lambda code: chr(int(code[1], 16)), text))

    def _is_in_text(self, text: str) -> bool:
        return bool(self._pattern.search(unicodedata.normalize("NFC", text)))

    def _is_in_rows(self, path: str, rows: pa.Table) -> bool:
        columns = set(rows.column_names)
        if columns >= set(VIDEO_COLUMNS):
            names = rows.select(VIDEO_COLUMNS).group_by(VIDEO_COLUMNS, use_threads=False).aggregate([])
            if not set(self._subject.videos).isdisjoint(zip(*names.to_pydict().values(), strict=True)):
                return True
        if "content_hash" in columns and not path.startswith(f"{ERASURES.name}/"):
            hashes = pa.array(self._subject.hashes, pa.string())
            if pc.any(pc.is_in(rows["content_hash"], hashes)).as_py():
                return True
        texts = {text for column in rows.columns for chunk in column.chunks for text in _strings(chunk)}
        return self._is_in_text(_JSON_NUMBER.sub("", "\x00\x00\x00\x00".join(texts)))


def _texts_of(path: str, file: File) -> Iterator[pa.Table]:
    """A file of samples repeats its names in every row, so its first rows speak for it."""
    is_of_samples = isinstance(TABLES.get(path.partition("/")[0]), SampleTable) and "_delta_log" not in path
    with file.location.open() as opened:
        source = opened if is_of_samples else pa.BufferReader(opened.read())
        parquet = pq.ParquetFile(source, pre_buffer=False)
        columns = [column.name for column in parquet.schema_arrow if "string" in str(column.type)]
        for group in range(min(1, parquet.num_row_groups) if is_of_samples else parquet.num_row_groups):
            yield parquet.read_row_group(group, columns, use_threads=False)


def _strings(cells: pa.Array) -> list[str]:
    if isinstance(cells, pa.MapArray):
        return [*_strings(cells.keys), *_strings(cells.items)]
    if isinstance(cells, pa.StructArray):
        return [text for field in cells.flatten() for text in _strings(field)]
    if isinstance(cells, pa.ListArray | pa.LargeListArray):
        return _strings(cells.values)
    return cells.unique().drop_null().to_pylist() if "string" in str(cells.type) else []
