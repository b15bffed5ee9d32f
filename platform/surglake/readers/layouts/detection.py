"""Tell which layout a source has, and read it."""

from collections.abc import Callable, Sequence
from types import ModuleType

from surglake.readers.collection import Collection
from surglake.readers.exports.attaching import attach_exports
from surglake.readers.exports.finding import split_off_exports
from surglake.readers.folder import Folder
from surglake.readers.image_rate import set_image_rates
from surglake.readers.label_files import ROOT_TABLES, name_unread
from surglake.readers.layouts import (
    autolaparo,
    cadis,
    cataract1k,
    cataract101,
    cataracts,
    cholec80,
    cholect50,
    coco,
    image_pairs,
    m2cai16,
    mstcn,
    multibypass140,
    plain,
)
from surglake.readers.names import VideoNames
from surglake.readers.sheets.case_details import CaseDetails
from surglake.readers.sheets.tag_sheets import split_off_tags
from surglake.readers.sheets.video_sheets import describe, give_ids, read_video_sheet, withhold_unnamed
from surglake.readers.vocabulary import unify_names
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings

_READERS: dict[str, ModuleType] = {
    "cholec80": cholec80,
    "m2cai16": m2cai16,
    "cholect50": cholect50,
    "multibypass140": multibypass140,
    "cataracts": cataracts,
    "cataract-101": cataract101,
    "cataract-1k": cataract1k,
    "cadis": cadis,
    "autolaparo": autolaparo,
    "ms-tcn": mstcn,
    "images": image_pairs,
}
"""Each has `matches`, `read` and the `LABEL_FILES` that it knows."""
_OWN_FOLDERS: dict[str, ModuleType] = {"coco": coco, "plain": plain}
"""What none of those matches. Any table in such a folder may hold labels."""


def read_collection(
    folder: Folder,
    settings: IngestSettings,
    known_phases: Sequence[str] = (),
    known_tools: Sequence[str] = (),
    predictions: bool = False,
    stored: VideoNames | None = None,
    is_partial: bool = False,
    dataset: str = "",
    admit: Callable[[Collection], None] = lambda _: None,
) -> Collection:
    """Reads label files and opens no video. Known names keep their spelling.

    `stored` finds the videos that the lake has. `is_partial` says that the folder holds more than is listed.
    `admit` may leave recordings out, before their phases and tools are listed.
    """
    layout: str = settings.layout or _detect(folder)
    own_files = ROOT_TABLES if layout in _OWN_FOLDERS else f"{_READERS[layout].LABEL_FILES}|{ROOT_TABLES}"
    # A list of predicted phases may begin at any time.
    folder, exports = split_off_exports(folder, folder.without(own_files).entries, settings, not predictions)
    folder, tag_sheets = split_off_tags(folder, folder.without(own_files).entries, settings, known_tools)
    if layout in _OWN_FOLDERS:
        collection = _OWN_FOLDERS[layout].read(folder, settings, predictions, stored or VideoNames())
    else:
        collection = _READERS[layout].read(folder, settings)
        name_unread(collection, folder, folder.without(own_files).entries)
    collection.layout, collection.tag_sheets = layout, tag_sheets
    attach_exports(collection, folder, exports, settings, known_phases)
    if not collection.recordings and not tag_sheets:
        raise SurglakeError(
            " ".join([f"Found no videos, frames or labels in {folder.root}.", *collection.warnings])
        )
    if settings.split == "seeded":
        for recording in collection.recordings.values():
            recording.split = None
    if videos := read_video_sheet(folder, "videos"):
        give_ids(collection, videos)
        details = CaseDetails(
            videos, dataset, settings.keep_columns or (), hides_patients=bool(settings.neutral_ids)
        )
        describe(collection, videos, details, True, is_partial)
        collection.notices += details.notices()
        collection.has_video_sheet = True
    if splits := read_video_sheet(folder, "splits", "split"):
        describe(collection, splits, CaseDetails(splits, dataset), False, is_partial)
    if videos and not settings.neutral_ids:
        withhold_unnamed(collection, videos)
    set_image_rates(collection, settings)
    admit(collection)
    unify_names(collection, "phases", known_phases, settings.phase_names)
    unify_names(collection, "tools", known_tools, {})
    return collection


def _detect(folder: Folder) -> str:
    readers = {**_READERS, "coco": coco}
    return next((name for name, reader in readers.items() if reader.matches(folder)), "plain")
