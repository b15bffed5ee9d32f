"""`videos.csv` and `splits.csv`, which any dataset may have in its root."""

from collections import defaultdict

from natsort import natsorted

from surglake.readers.collection import Collection
from surglake.readers.folder import Folder
from surglake.readers.names import SPLIT_NAMES, fold, tidy
from surglake.readers.records import Recording
from surglake.readers.sheets.label_columns import VIDEO_COLUMNS
from surglake.readers.sheets.sheet import Sheet, root_sheet
from surglake.readers.sheets.times import parse_frames, parse_times

_ROLES = {
    "video": (*VIDEO_COLUMNS, "name|id"),
    "id": ("(neutral|study|new)?id|alias|pseudonym", "videoid"),
    "part": ("part",),
    "patient": ("(patient|subject)(id|no|number)?",),
    "split": ("split|set|subset|partition",),
    "fps": ("fps|framerate",),
    "frames": ("frames",),
}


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


def describe(collection: Collection, sheet: Sheet, as_metadata: bool) -> None:
    """Take each video's split, patient and rate from the sheet, and with `as_metadata` its other columns."""
    hidden = {sheet.roles.get(role) for role in ("video", "id", "part", "patient", "split")}
    kept = [i for i, name in enumerate(sheet.header) if name and i not in hidden and as_metadata]
    unknown = []
    split_rows: dict[str, int] = {}
    rates, _ = parse_times([cell.replace(",", ".") for cell in sheet["fps"]], 1.0, ".")
    frame_counts, _ = parse_frames(sheet["frames"])
    for row, name in enumerate(sheet["video"]):
        recording = collection.find(name) or collection.find(sheet["id"][row])
        if recording is None:
            if not collection.has_left(name):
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
        recording.patient = tidy(sheet["patient"][row]) or recording.patient
        recording.metadata |= {
            "_".join(tidy(sheet.header[i]).lower().split()): sheet.columns[i][row]
            for i in kept
            if sheet.columns[i][row]
        }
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
