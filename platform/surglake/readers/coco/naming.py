"""COCO knows no videos, so the names of its files must tell the surgery, the frame and the split."""

import re
from pathlib import PurePosixPath

from surglake.readers.names import CONTAINERS, SPLIT_NAMES, tidy
from surglake_schemas.records import Split

_STOCK_WORDS = {
    *CONTAINERS - {"video"},
    *("annotation", "coco", "data", "default", "frame", "image", "img", "imgs", "instances", "jpegimages"),
    *("result", "seg", "f", ""),
}
_NUMBERED = re.compile(r"(.*?)(?:^|[ _-]|(?<![a-z])(?:frame|image|img|f))(\d{1,9})", re.IGNORECASE)


def _words(name: str) -> list[str]:
    """COCO's own splits end in a year."""
    return re.split(r"[ _.-]+", re.sub(r"(?<=[a-z])20\d\d$", "", name.lower()))


def _is_stock(name: str) -> bool:
    return name.lower() in CONTAINERS or set(_words(name)) <= _STOCK_WORDS


def telling_folders(folder: PurePosixPath) -> list[str]:
    """Without those such as `train2017` and `instances_default`, which say nothing of the surgery."""
    return [tidy(part) for part in folder.parts if part != folder.anchor and not _is_stock(part)]


def split_of(folder: PurePosixPath) -> Split | None:
    words = (word for part in reversed(folder.parts) for word in _words(part))
    return next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)


def bare(name: str) -> str:
    """`case7` from `case7_frame_` or `instances_case7`."""
    pieces = re.split(r"([ _.-]+)", tidy(name))
    kept = [place for place in range(0, len(pieces), 2) if not set(_words(pieces[place])) <= _STOCK_WORDS]
    return "".join(pieces[kept[0] : kept[-1] + 1]) if kept else ""


def surgery_and_number(image: PurePosixPath) -> tuple[str, int | None]:
    """From the file's name alone. The surgery may be empty."""
    match = _NUMBERED.fullmatch(image.stem)
    return (bare(match[1]), int(match[2])) if match else ("", None)
