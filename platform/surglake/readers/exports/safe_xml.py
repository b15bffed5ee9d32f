"""XML from anywhere: no entities, nothing fetched, and limits on its size and depth."""

from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from surglake.readers.folder import Entry
from surglake_schemas.errors import SurglakeError

_MAX_BYTES = 128 << 20
_MAX_ELEMENTS = 2_000_000
_MAX_DEPTH = 32


def read_xml(entry: Entry) -> Element:
    if entry.file.size > _MAX_BYTES:
        raise SurglakeError(f"it is over the limit of {_MAX_BYTES >> 20} MB: export each video by itself")
    builder, parser, depth, count = TreeBuilder(), expat.ParserCreate(), 0, 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth, count
        depth, count = depth + 1, count + 1
        if depth > _MAX_DEPTH or count > _MAX_ELEMENTS:
            raise SurglakeError(f"it is over the limit of {_MAX_ELEMENTS:,} elements, {_MAX_DEPTH} deep")
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse(*_: object) -> NoReturn:
        raise SurglakeError("it has a DOCTYPE, which no annotation tool writes: remove that line")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, refuse
    parser.buffer_text = True
    try:
        parser.Parse(entry.file.location.read_bytes(), True)
    except (expat.ExpatError, LookupError, ValueError) as error:  # The last two are of unknown encodings.
        raise SurglakeError(f"it is not valid XML: {error}") from error
    return builder.close()
