"""Finding damage: files of the lake that are missing, cut off or altered, and erasures that broke off."""

from collections.abc import Iterator
from dataclasses import dataclass

from surglake.lake import Lake
from surglake.lake.layout import PATCHES
from surglake.lake.log_files import broken_entries, in_parallel
from surglake.lake.patches import altered_patches, drop_stale_patches, stale_patches
from surglake.lake.redactions import read_redactions
from surglake.lake.repair import repair, unreadable_files
from surglake.lake.samples import Slot, Stored
from surglake.upkeep.subject import past_rows
from surglake_schemas.errors import DamageError
from surglake_schemas.records import video_key
from surglake_schemas.tables import (
    FEATURES,
    FRAMES,
    GROUND_TRUTH,
    IMPORTED,
    MASKS,
    PHASE_LABELS,
    PREDICTIONS,
    SCENE_GRAPHS,
    TABLES,
    TOOL_SPANS,
    SampleTable,
)

_SAMPLE_TABLES = [table for table in TABLES.values() if isinstance(table, SampleTable)]
JOBS = {
    FEATURES: ["extract", "features"],
    MASKS: ["extract", "masks"],
    SCENE_GRAPHS: ["extract", "graphs"],
    PREDICTIONS: ["predict"],
}
REPAIR = ["check", "--repair"]


@dataclass(frozen=True)
class Damage:
    table: str
    problem: str
    mend: list[str]
    """Arguments for `surglake`; none where `problem` says what to do."""
    dataset: str | None = None
    video_id: str | None = None


def check(lake: Lake, read_samples: bool = True) -> list[Damage]:
    """Reads every file of the current tables and models, and changes none."""
    if damaged_tables := list(_damaged_tables(lake)):
        return damaged_tables  # What they say of the other files cannot be trusted.
    altered = _altered_samples(lake) if read_samples else {}
    altered_files = altered_patches(lake) if read_samples else []
    return [
        *(_about(slot, problem, REPAIR) for slot, problem in altered.items()),
        *listed_damage(lake),
        *_unfinished_erasures(lake),
        *(Damage(PATCHES, f"{folder} is of frames that are gone", REPAIR) for folder in stale_patches(lake)),
        *(Damage(PATCHES, f"{file} is cut off or altered", REPAIR) for file in altered_files),
        *_unfinished_redactions(lake),
        *(Damage("models", problem, []) for bundle in lake.models.all() if (problem := bundle.damage())),
    ]


def check_and_repair(lake: Lake) -> list[str]:
    """Repair the tables, and drop the damaged samples that no job would replace by itself."""
    done = repair(lake)
    final = {slot: problem for slot, problem, can_be_remade in _listed(lake) if not can_be_remade}
    for slot, problem in (final | _altered_samples(lake)).items():
        lake.samples.remove(slot.table, slot.dataset, [slot.video_id], slot.maker)
        done.append(f"{problem}, so {slot.video_id} was taken out of {slot.table.name}")
    done += [f"{folder} was of frames that are gone, and was deleted" for folder in drop_stale_patches(lake)]
    for file in altered_patches(lake):
        file.delete()
        done.append(f"{file} was cut off or altered, and was deleted")
    return done


def listed_damage(lake: Lake) -> list[Damage]:
    """What shows without opening a file of samples."""
    found = [
        _about(slot, problem, remake_command(slot.table.name, slot.dataset, slot.maker) if can else REPAIR)
        for slot, problem, can in _listed(lake)
    ]
    for dataset in (row.dataset for row in lake.datasets()):
        cleared = lake.labels.corrected(dataset)
        holders = {
            table: set(lake.rows.read(table, dataset=dataset)["video_id"].unique().to_pylist())
            for table in (PHASE_LABELS, TOOL_SPANS)
        }
        frames = lake.frames(dataset)
        for video in lake.videos(dataset):
            name = video.video_id
            lacking = {
                FRAMES: video.max_short_side_px and name not in frames,
                PHASE_LABELS: video.phases_key and name not in holders[PHASE_LABELS] and name not in cleared,
                TOOL_SPANS: video.tools_key and name not in holders[TOOL_SPANS],
            }
            found += [
                Damage(
                    table.name,
                    "its rows are missing",
                    remake_command(FRAMES.name, dataset, None),
                    dataset,
                    name,
                )
                for table, is_lacking in lacking.items()
                if is_lacking
            ]
    return found


def _listed(lake: Lake) -> list[tuple[Slot, str, bool]]:
    """Each problem, and whether a job can make the rows again: not a recording's, nor a failed video's."""
    damaged = [found for table in _SAMPLE_TABLES for found in lake.samples.damaged(table).items()]
    videos = {(v.dataset, v.video_id) for v in lake.videos() if not v.is_recording} if damaged else set()
    return [(slot, problem, (slot.dataset, slot.video_id) in videos) for slot, problem in damaged]


def remake_command(table: str, dataset: str, maker: str | None) -> list[str]:
    """The job that fills this table of samples."""
    if maker in (None, IMPORTED) or (table, maker) == (MASKS.name, GROUND_TRUTH):
        return ["ingest", "PATH", "--dataset", dataset]
    job = next(job for filled, job in JOBS.items() if filled.name == table)
    return [*job, "--dataset", dataset, "--model", str(maker)]


def _about(slot: Slot, problem: str, mend: list[str]) -> Damage:
    return Damage(slot.table.name, problem, mend, slot.dataset, slot.video_id)


def _damaged_tables(lake: Lake) -> Iterator[Damage]:
    for table in TABLES.values():
        log = lake.log(table)
        files = broken_entries(log.location)
        if not files and not isinstance(table, SampleTable):
            files = [log.location / path for path in unreadable_files(log)]
        yield from (Damage(table.name, f"{file} is missing, empty or altered", REPAIR) for file in files)


def _altered_samples(lake: Lake) -> dict[Slot, str]:
    """Those whose files have the right size, and so look whole to a job."""

    def problem(stored: Stored) -> str | None:
        try:
            for _ in stored.batches(stored.slot.table.schema.names, stored.slot.table.rows_per_group):
                pass
        except DamageError as error:
            return error.args[0]
        return None

    listed = {slot for slot, *_ in _listed(lake)}
    rest = [s for table in _SAMPLE_TABLES for s in lake.samples.all(table) if s.slot not in listed]
    return {s.slot: why for s, why in zip(rest, in_parallel(problem, rest), strict=True) if why}


def _unfinished_erasures(lake: Lake) -> Iterator[Damage]:
    erased = lake.erased()
    held = {(s.slot.dataset, s.slot.video_id) for table in _SAMPLE_TABLES for s in lake.samples.all(table)}
    for dataset, video_id in sorted(held | past_rows(lake).keys()) if erased.ids else ():
        if video_key(dataset, video_id) in erased.ids:
            mend = ["erase", video_id, "--dataset", dataset]
            yield Damage("erasures", "its erasure broke off", mend, dataset, video_id)


def _unfinished_redactions(lake: Lake) -> Iterator[Damage]:
    redactions = read_redactions(lake)
    current = {file.path for file in lake.log(FRAMES).files()}
    for video in (video for video in lake.videos() if video.content_hash in redactions):
        files = (lake.root / FRAMES.name / video.key).walk()
        is_behind = (video.redactions or 0) < len(redactions[video.content_hash or ""])
        if is_behind or any(f"{video.key}/{file.location.name}" not in current for file in files):
            mend = ["redact", video.video_id, "--dataset", video.dataset]
            yield Damage(
                "redactions", "old frames of it may not be redacted", mend, video.dataset, video.video_id
            )
