"""What an erasure would take: a video, under every name that the lake has known it by."""

from dataclasses import dataclass

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.lake.history import data_files, in_parallel
from surglake.lake.parquet import read_parquet
from surglake.storage import File
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import Manifest
from surglake_schemas.records import video_key
from surglake_schemas.tables import TABLES, VIDEOS, SampleTable

VideoName = tuple[str, str]
VIDEO_COLUMNS = ("dataset", "video_id")


@dataclass(frozen=True)
class Subject:
    videos: list[VideoName]
    """The one that was asked for, then its copies and earlier ids."""
    hashes: list[str]
    former_holders: list[VideoName]
    """Ids that held this content once and hold another video now. Only their superseded samples go."""
    sources: list[str]
    """The original files, which are outside the lake and stay."""

    def is_in(self, manifest: Manifest) -> bool:
        keys = {video_key(*video) for video in self.videos}
        return bool(keys & manifest.trained_on.keys() or set(self.hashes) & set(manifest.content_hashes))

    def models(self, lake: Lake) -> list[str]:
        """The versions that were trained or validated on it, or that build on one that was."""

        def has_seen(bundle: Bundle) -> bool:
            return self.is_in(bundle.manifest) or any(map(has_seen, bundle.parents.values()))

        return [bundle.id for bundle in lake.models.all() if has_seen(bundle)]


def find_subject(lake: Lake, video_id: str, dataset: str | None = None) -> Subject:
    """`dataset` may be left out if only one has such a video."""
    past = _every_row(lake)
    current = {(v.dataset, v.video_id): v.content_hash for v in lake.videos(status=None)}
    asked = (dataset or _only_dataset(video_id, [name for name, _, _ in past]), video_id)
    if all(name != asked for name, _, _ in past) and not _has_files(lake, asked):
        raise UsageError(f"{asked[0]!r} has no video {video_id!r}, now or in an old version")

    # What the id once held by mistake, and another id holds now, is another patient's.
    others = {digest for name, digest in current.items() if name != asked} - {current.get(asked)}
    hashes = {digest for name, digest, _ in past if name == asked and digest}
    hashes -= others if asked in current else set()
    holders = sorted({name for name, digest, _ in past if digest in hashes} - {asked})
    former = [name for name in holders if current.get(name) not in (None, *hashes)]
    videos = [asked, *(name for name in holders if name not in former)]
    sources = {source for name, _, source in past if name in videos and source}
    return Subject(videos, sorted(hashes), former, sorted(sources))


def _every_row(lake: Lake) -> set[tuple[VideoName, str | None, str | None]]:
    """Name, content hash and source, from every version of `videos`."""

    def add_rows(file: File) -> None:
        columns = read_parquet(file.location).select([*VIDEO_COLUMNS, "content_hash", "source"]).to_pydict()
        rows = zip(*columns.values(), strict=True)
        found.update([((dataset, video_id), digest, source) for dataset, video_id, digest, source in rows])

    found: set[tuple[VideoName, str | None, str | None]] = set()
    in_parallel(
        add_rows, [f for f in data_files(lake.log(VIDEOS)).values() if f.location.suffix == ".parquet"]
    )
    return found


def _only_dataset(video_id: str, names: list[VideoName]) -> str:
    datasets = sorted({dataset for dataset, known in names if known == video_id})
    if not datasets:
        raise UsageError(f"No dataset has a video {video_id!r}. If its ingest broke off, give --dataset")
    if len(datasets) > 1:
        raise UsageError(f"Choose with --dataset: {video_id!r} is in {', '.join(datasets)}")
    return datasets[0]


def _has_files(lake: Lake, video: VideoName) -> bool:
    """An ingest that was killed leaves samples and labels with no row in `videos`."""
    return bool(lake.labels.read(*video)) or any(
        (lake.root / table.name / video_key(*video)).walk()
        for table in TABLES.values()
        if isinstance(table, SampleTable)
    )
