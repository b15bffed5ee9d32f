"""The steps of an ingest, in order."""

from collections import Counter
from collections.abc import Iterable

from natsort import natsorted

from surglake.ingestion.admission import admit
from surglake.ingestion.committing import Committer
from surglake.ingestion.datasets import check_classes, phases_in_use, save_dataset
from surglake.ingestion.feature_files import orient_features
from surglake.ingestion.leaks import leak_warnings
from surglake.ingestion.neutral_ids import NeutralIds
from surglake.ingestion.phase_names import PhaseNames
from surglake.ingestion.planning import Planning
from surglake.ingestion.renaming import remove_videos
from surglake.ingestion.report import IngestReport
from surglake.ingestion.signing import sign_new_videos
from surglake.ingestion.split_planning import plan_splits
from surglake.ingestion.tags import TagLoading, stranded_tags
from surglake.ingestion.tasks import run_task
from surglake.lake import Lake
from surglake.lake.footage import footage_groups
from surglake.lake.patches import drop_stale_patches
from surglake.lake.repair import mending
from surglake.readers import read_collection
from surglake.readers.collection import Collection
from surglake.readers.folder import Folder
from surglake.readers.names import tidy
from surglake.readers.sheets.sheet import SHEET_SUFFIXES
from surglake.scheduling import Mapper, WriteResult, write_videos
from surglake.storage import Location
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Dataset, Video, fingerprint
from surglake_schemas.settings.ingest import IngestSettings

_PIECES = 8
_PIECE_LIMITS_S = (0.4, 10.0)
"""A job is cut into about `_PIECES` tasks, with costs within these. Each cut decodes some frames twice."""


@mending
def ingest(
    lake: Lake,
    source: Location,
    dataset: str | None,
    settings: IngestSettings,
    mapper: Mapper = map,
    dry_run: bool = False,
) -> IngestReport:
    """Load what is new or changed in `source`. The dataset is named after its folder unless given.

    A video that fails is listed, and stops no other. A dry run decodes one frame of each and writes nothing.
    """
    folder = Folder.of(source)
    name = tidy(folder.root.name if dataset is None else dataset)
    if not name:
        raise UsageError("Name the dataset with the option `dataset`")
    known = next((row for row in lake.datasets() if row.dataset == name), Dataset(name, ""))
    stored = {video.video_id: video for video in lake.videos(name, status=None)}
    settings = _following(stored.values(), settings)
    names = PhaseNames(lake, known, settings.phase_names)
    neutral = NeutralIds(lake, known, stored, settings.neutral_ids)
    kept_columns = known.kept_columns if settings.keep_columns is None else settings.keep_columns
    settings = settings.model_copy(
        update={"neutral_ids": neutral.location and neutral.location.uri, "keep_columns": kept_columns}
    )
    reading = settings.model_copy(update={"phase_names": names.renames})
    loaded = [video_id for video_id, video in stored.items() if video.status == "ready"]

    def named_and_admitted(collection: Collection) -> None:
        neutral.give(collection, folder.root, dataset is None and not stored, dry_run)
        admit(stored, collection)

    is_one_video = source != folder.root and source.suffix not in SHEET_SUFFIXES
    folder = folder.with_sheets_beside() if is_one_video else folder
    collection = read_collection(
        Folder(folder.root, [entry for entry in folder.entries if entry.file.location != neutral.location]),
        reading,
        names.spellings,
        known.tools,
        stored=neutral.names_of(loaded),
        is_partial=is_one_video,
        dataset=name,
        admit=named_and_admitted,
    )
    if not collection.recordings and not loaded:
        raise UsageError(
            f"{source} holds only tags, and {name!r} has no videos: ingest them first, or name their dataset "
            "with the option `dataset`"
        )
    check_classes(lake, known, collection)
    orient_features(lake, name, collection, settings)
    report = IngestReport(
        name, collection.layout, dry_run, problems=collection.problems, warnings=collection.warnings
    )
    report.notices = [*collection.notices, *neutral.notices(collection)]
    planning = Planning(lake, source, folder.root, collection, settings, report, stored)
    planning.run(mapper)
    plan_splits(planning, footage_groups(lake))
    report.cleared = natsorted(planning.failures_without_files())
    report.warnings += names.rename_stored(collection, planning.plans, dry_run)
    committer = Committer(planning)
    if dry_run:
        for plan in planning.plans.values():
            committer.add(plan)
        committer.flush()
    else:
        used_before = phases_in_use(lake, name)
        save_dataset(lake, name, collection, settings)
        names.remember()
        _load(planning, committer, mapper)
        _split_look_alikes(planning, committer)
        remove_videos(lake, name, report.cleared)
        save_dataset(lake, name, collection, settings, retired=used_before - phases_in_use(lake, name))
        drop_stale_patches(lake)
    videos = {(video.dataset, video.video_id): video for video in lake.videos()}
    if dry_run:
        videos |= {(name, video_id): plan.video for video_id, plan in planning.plans.items()}
    ready = [video for video in videos.values() if video.status == "ready"]
    if collection.tag_sheets:
        record = known if dry_run else lake.dataset(name)
        ours = {video.video_id: video for video in ready if video.dataset == name}
        loading = TagLoading(lake, record, ours, collection, settings, report)
        for video_id in loading.run(fingerprint(folder.root.uri), source == folder.root).changed:
            if video_id in loaded and video_id not in report.failed:
                report.note(video_id, "updated")
    report.warnings += stranded_tags(lake, stored, (video for video in ready if video.dataset == name))
    if disputed := [
        v
        for v, plan in planning.plans.items()
        if plan.labels and plan.annotators and not collection.recordings[v].phases
    ]:
        report.warnings.append(
            f"The annotators of {len(disputed)} videos differ, so their files give no truth. "
            "Compare them with `surglake labels agreement`, and settle it with `surglake labels adjudicate`"
        )
    report.warnings += leak_warnings(name, ready, footage_groups(lake))
    neutral.name_failures(report)
    report.finish()
    return report


def _following(stored: Iterable[Video], settings: IngestSettings) -> IngestSettings:
    """A rerun without `fps=5` must not decode everything again at 1 fps."""
    # Masks that came alone have their own rate, which nobody chose for videos.
    chosen = (video for video in stored if video.max_short_side_px or not video.width)
    samplings = Counter(video.sampling for video in chosen if video.status == "ready" and video.fps)
    if not samplings:
        return settings
    usual = samplings.most_common(1)[0][0].model_dump()
    return settings.model_copy(update={key: usual[key] for key in usual.keys() - settings.model_fields_set})


def _load(planning: Planning, committer: Committer, mapper: Mapper) -> None:
    tasks = [task for plan in planning.plans.values() for task in plan.tasks]
    piece_s = min(max(sum(task.cost_s for task in tasks) / _PIECES, _PIECE_LIMITS_S[0]), _PIECE_LIMITS_S[1])
    for plan in planning.plans.values():
        if not plan.tasks:
            committer.add(plan)

    def commit(finished: dict[str, list[WriteResult]]) -> None:
        for video_id, results in finished.items():
            committer.add(planning.plans[video_id], results)
        committer.flush()

    write_videos(mapper, run_task, tasks, commit, piece_s)


def _split_look_alikes(planning: Planning, committer: Committer) -> None:
    """Only a video's frames show that it is a copy encoded again, and by then it has been dealt a split."""
    if sign_new_videos(planning.lake):
        for video_id in plan_splits(planning, footage_groups(planning.lake)):
            committer.add(planning.plans[video_id])
        committer.flush()
