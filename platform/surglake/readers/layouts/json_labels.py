"""The public datasets that have one JSON file for each video."""

from collections.abc import Callable
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from surglake.readers.collection import Collection
from surglake.readers.folder import Folder
from surglake.readers.records import Recording
from surglake.readers.sheets.sheet import read_text

Document = TypeVar("Document", bound=BaseModel)


def attach_json_labels(
    collection: Collection,
    folder: Folder,
    pattern: str,
    shape: type[Document],
    attach: Callable[[Recording, Document, str], None],
) -> None:
    """`pattern`'s first group is the video. `attach` also gets the file's name, for messages."""
    owners = collection.owners({entry: match[1] for entry, match in folder.matching(pattern)})
    for entry, text in folder.read_each(read_text, owners):
        try:
            attach(owners[entry], shape.model_validate_json(text), str(entry.path))
        except ValidationError as error:
            first = error.errors()[0]
            place = " ".join([str(entry.path), *map(str, first["loc"])])
            owners[entry].problems.append(f"{place}: {first['msg']}")
