"""The frames of a COCO file, each with its drawing and, if the source has it, its image."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from surglake.readers.coco.classes import Palette
from surglake.readers.coco.document import Document, Instance, RunLengths
from surglake.readers.coco.drawing import Drawing, Shape
from surglake.readers.coco.naming import split_of, telling_folders
from surglake.readers.folder import IMAGE_SUFFIXES, Entry, Folder
from surglake.readers.names import tidy
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings


class Frame(NamedTuple):
    document: Entry
    path: PurePosixPath
    """As the document gives it."""
    drawing: Drawing | None
    """None if nobody has annotated it."""


def frames_of(
    entry: Entry, document: Document, palette: Palette, settings: IngestSettings, warnings: list[str]
) -> list[Frame]:
    _check_instances(entry, document.annotations, settings)
    paints = {category.id: palette.paints[category.name] for category in document.categories}
    shapes: dict[int | str, list[Shape]] = defaultdict(list)
    boxes = shapeless = 0
    for instance in document.annotations:
        paint = paints[instance.category_id]
        if isinstance(instance.segmentation, RunLengths):
            shapes[instance.image_id].append(Shape(*paint, counts=instance.segmentation.counts))
        elif polygons := instance.polygons:
            shapes[instance.image_id].append(Shape(*paint, polygons))
        elif instance.bbox and len(instance.bbox) == 4:
            x, y, width, height = instance.bbox
            corners = [x, y, x, y + height, x + width, y + height, x + width, y]
            shapes[instance.image_id].append(Shape(*paint, [corners]))
            boxes += 1
        else:
            shapeless += 1
    empty = len(document.images) - len(shapes)
    if 2 * empty > len(document.images) and not settings.empty_images:
        raise SurglakeError(
            f"{entry.path}: {empty} of its {len(document.images)} images have no shape. Set "
            "empty_images=background if they show nothing, or empty_images=unlabelled if nobody drew on them"
        )
    counted = {
        "annotations have only a box, which stands in for their mask": boxes,
        "annotations have neither a mask nor a box, and were left out": shapeless,
        "images have no shape, and were read as background. If nobody annotated them, set "
        "empty_images=unlabelled": 0 if settings.empty_images else empty,
    }
    warnings += [f"{entry.path}: {count} {what}" for what, count in counted.items() if count]
    frames = []
    for image in document.images:
        path = PurePosixPath(tidy(image.file_name).replace("\\", "/"))
        drawing = Drawing.of(entry.file, path.name, image.width, image.height, shapes.get(image.id, ()))
        is_labelled = image.id in shapes or settings.empty_images != "unlabelled"
        frames.append(Frame(entry, path, drawing if is_labelled else None))
    return frames


def _check_instances(entry: Entry, instances: list[Instance], settings: IngestSettings) -> None:
    if not settings.accept_predictions and any(i.score is not None and i.score < 1 for i in instances):
        raise SurglakeError(
            f"{entry.path}: its annotations have scores, so a model made them, and they are not labels. "
            "To take them all the same, set accept_predictions=true"
        )
    outlines = (
        numbers
        for instance in instances
        if not isinstance(instance.segmentation, RunLengths)
        for numbers in instance.polygons or [instance.bbox or []]
    )
    if 0 < max((number for numbers in outlines for number in numbers), default=0) <= 1:
        raise SurglakeError(
            f"{entry.path}: its coordinates are fractions of the image, and COCO's are pixels"
        )


def find_images(folder: Folder, frames: Iterable[Frame]) -> Mapping[Frame, Entry]:
    """`file_name` counts from a folder that COCO does not state, and may be a path on another machine."""

    def key(path: PurePosixPath) -> tuple[str, ...]:
        plain = PurePosixPath(posixpath.normpath(path))
        return (*telling_folders(plain.parent), tidy(plain.name).casefold())

    by_key, by_name = defaultdict(list), defaultdict(list)
    for entry in folder.entries:
        if entry.suffix in IMAGE_SUFFIXES:
            by_key[key(entry.path)].append(entry)
            by_name[key(entry.path)[-1]].append(entry)
    wanted = {frame: key(frame.document.path.parent / frame.path) for frame in frames}
    namesakes = Counter(whole[-1] for whole in set(wanted.values()))
    found = {}
    for frame, whole in wanted.items():
        choices = (
            by_key.get(whole)
            or by_key.get(key(frame.document.path.with_suffix("") / frame.path))
            or by_key.get(key(frame.path))
            or (by_name.get(whole[-1], []) if namesakes[whole[-1]] == 1 else [])
        )
        if len(choices) > 1:
            split = split_of(frame.document.path.with_suffix("") / frame.path.parent)
            choices = [entry for entry in choices if split_of(entry.path.parent) == split] or choices
        if len(choices) > 1:
            raise SurglakeError(
                f"{frame.document.path}: {frame.path} could be {choices[0].path} or {choices[1].path}. "
                "Give its folder in file_name"
            )
        if choices:
            found[frame] = choices[0]
    return found
