"""`videos.csv` and `splits.csv`, which any dataset may have in its root."""

from collections import defaultdict
from pathlib import PurePosixPath

from natsort import natsorted

from surglake.readers.collection import Collection
from surglake.readers.folder import Entry, Folder
from surglake.readers.names import SPLIT_NAMES, fold, tidy
from surglake.readers.records import Recording
from surglake.readers.sheets.case_details import CaseDetails
from surglake.readers.sheets.label_columns import VIDEO_COLUMNS
from surglake.readers.sheets.sheet import Sheet, require_sheet, root_sheet
from surglake.readers.sheets.times import parse_frames, parse_times
from surglake.storage import Location

_ROLES = {
    "video": (*VIDEO_COLUMNS, "name|id"),
    "id": (
        "(neutral|study|new)?id|alias|pseudonym",
        "(anon(ymous|ymi[sz]ed)?|deid(entified)?|pseudo(nym)?|research|study)(case|video)?(id|code|no|number)",
        "(video|case|surgery|recording)id",
    ),
    "part": ("part",),
    "patient": ("(patient|subject)(id|no|number)?",),
    "split": ("split|set|subset|partition",),
    "fps": ("fps|framerate",),
    "frames": ("frames",),
}


def read_any_video_sheet(file: Location) -> Sheet:
    """Whatever it is called."""
    return require_sheet(Entry(PurePosixPath(file.name), file.stat()), _ROLES, "video")


def read_video_sheet(folder: Folder, stem: str, *needed: str) -> Sheet | None:
    return root_sheet(folder, stem, _ROLES, "video", *needed)


def give_ids(collection: Collection, sheet: Sheet) -> None:
    """Files that share an id are one surgery, in the order of the `part` column or else of their names."""
    members: dict[str, dict[str, Recording]] = defaultdict(dict)
    claimed: dict[str, str] = {}
    for row in natsorted(range(len(sheet.lines)), key=lambda row: (sheet["part"][row], sheet["video"][row])):
        new_id, recording = tidy(sheet["id"][row]), collection.find(sheet["video"][row])
        if recording is None:
            if new_id in collection.stored.find(new_id):
                collection.stored.add(sheet["video"][row], new_id)
            continue
        if claimed.setdefault(recording.video_id, new_id) != new_id:
            recording.problems.append(f"{sheet.where(row)} gives it a second id")
        elif new_id:
            members[new_id][recording.video_id] = recording
    for new_id, recordings in members.items():
        if list(recordings) != [new_id]:
            merged = collection.merge(recordings.values(), new_id)
            merged.has_neutral_id = True
            if len(recordings) > 1 and not all(r.videos and not r.phases for r in recordings.values()):
                merged.problems.append(
                    f"{sheet.name} gives this id to several recordings that cannot be joined"
                )


def withhold_unnamed(collection: Collection, sheet: Sheet) -> None:
    """Where files get neutral ids, one that has none yet must not enter the lake under its own name."""
    if "id" in sheet:
        collection.gives_ids = True
        ids = set(map(tidy, sheet["id"]))
        for video_id in [video_id for video_id in collection.recordings if video_id not in ids]:
            collection.leave_out(video_id, f"{sheet.name} gives it no id")


def describe(
    collection: Collection, sheet: Sheet, details: CaseDetails, as_metadata: bool, is_partial: bool = False
) -> None:
    """Take each video's split, patient and rate from the sheet, and with `as_metadata` its other columns.

    `is_partial` says that only some of the sheet's videos are being read.
    """
    unknown = []
    split_rows: dict[str, int] = {}
    rates, _ = parse_times([cell.replace(",", ".") for cell in sheet["fps"]], 1.0, ".")
    frame_counts, _ = parse_frames(sheet["frames"])
    for row, name in enumerate(sheet["video"]):
        recording = collection.find(name) or collection.find(sheet["id"][row])
        if recording is None:
            if not is_partial and not collection.has_left(name):
                unknown.append(f"{sheet.where(row)} ({name!r})")
            continue
        if sheet["id"][row] and not collection.find(name) and recording.videos:
            recording.problems.append(f"{sheet.where(row)}: one of its files is missing")
        if word := sheet["split"][row]:
            split = SPLIT_NAMES.get(fold(word))
            if split is None:
                recording.problems.append(f"{sheet.where(row)}: {word!r} is not train, val or test")
            elif recording.video_id in split_rows and recording.split != split:
                first = sheet.where(split_rows[recording.video_id])
                recording.problems.append(
                    f"{sheet.where(row)} puts it in {split}, but {first} in {recording.split}"
                )
            else:
                recording.split, split_rows[recording.video_id] = split, row
        if any(identity := details.identities[row]) and (as_metadata or recording.identity is None):
            recording.identity, recording.patient = identity, details.patient(row) or recording.patient
        recording.metadata |= details.metadata(row) if as_metadata else {}
        fps, frames = rates[row], frame_counts[row]
        recording.source_fps = float(fps) if fps > 0 else recording.source_fps
        recording.stated_frames = int(frames) if frames > 0 else recording.stated_frames
    if unknown:
        collection.warnings.append(f"No such video: {', '.join(unknown[:20])}{', ...' * (len(unknown) > 20)}")
    if "split" in sheet:
        for recording in collection.recordings.values():
            if recording.is_labelled and recording.split is None:
                # With a mistyped name, a video meant for testing would be trained on.
                said = recording.problems if unknown else recording.warnings
                said.append(
                    f"{sheet.name} gives it no split"
                    + (f"; {unknown[0]} may mean it" if unknown else ", so it got a seeded one")
                )
