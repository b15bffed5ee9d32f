"""Taking an erased video out of one table after another: out of its rows, and then out of its past."""

import pyarrow as pa
import pyarrow.compute as pc
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from surglake.lake import Lake
from surglake.lake.history import cut_off_past, data_files, logged_partitions
from surglake.lake.log_files import in_parallel
from surglake.lake.mentions import of_erased
from surglake.lake.parquet import read_parquet, with_columns
from surglake.storage import File, Location
from surglake.upkeep.subject import VIDEO_COLUMNS, Subject, VideoName, past_rows
from surglake_schemas.errors import DamageError
from surglake_schemas.records import patient_key, video_key
from surglake_schemas.tables import FAILURES, METRICS, VIDEOS, SampleTable, Table


class Purge:
    """A name that no version of `videos` explains may be this video's earlier one, so its past goes too."""

    def __init__(self, lake: Lake, subject: Subject) -> None:
        self.files_deleted = 0
        self._lake, self._subject = lake, subject
        self._others = _explained(lake, subject) - set(subject.videos)
        files = [Location(source) for source in subject.sources if "/" in source]
        names = (*(video_id for _, video_id in subject.videos), *(file.stem for file in files))
        self._mentions = of_erased([*names, *subject.sources, *subject.identifiers])

    def delete_rows(self, table: Table) -> None:
        lake, subject = self._lake, self._subject
        # A job that decided on a commit before the ban must now decide again, and will see it.
        lake.log(table).fence()
        if isinstance(table, SampleTable):
            for dataset, video_id in subject.videos:
                lake.samples.remove(table, dataset, [video_id])
            return
        if "video_id" in table.schema.names:
            # Labels come before a new video's row; scores and failures only after it.
            strays = self._unexplained(lake.rows.read(table)) if table in (METRICS, FAILURES) else []
            arrived = (
                {(video.dataset, video.video_id) for video in lake.videos(status=None)} if strays else ()
            )
            doomed = [*subject.videos, *(name for name in strays if name not in arrived)]
            lake.rows.delete(table, VIDEO_COLUMNS, doomed)
        elif "content_hash" in table.schema.names:
            lake.rows.delete(table, ["content_hash"], [(digest,) for digest in subject.hashes])
        if self._mentions.are_in(lake.rows.read(table)):
            lake.rows.update(table, self._mentions.replaced_in)

    def delete_samples(self, table: SampleTable) -> None:
        """No such file holds two videos, so the video's folder goes, with any uncommitted work."""
        for video in self._subject.videos:
            folder = self._lake.root / table.name / video_key(*video)
            self.files_deleted += len(folder.walk())
            folder.delete_folder()
            if not folder.is_local:
                folder.bucket.abort_uploads(folder.prefix)

    @retry(retry=retry_if_exception_type(DamageError), stop=stop_after_attempt(3), reraise=True)
    def delete_past(self, table: Table) -> bool:
        """Whether old versions of the table were lost. Another erasure may delete them as they are read."""
        return self._cut_log(table) if isinstance(table, SampleTable) else self._delete_old_files(table)

    def _cut_log(self, table: SampleTable) -> bool:
        log = self._lake.log(table)
        named = {path: (p["dataset"], p["video_id"]) for path, p in logged_partitions(log).items()}
        for file in log.files():
            named.pop(file.path, None)
        must_cut = any(name not in self._others for name in named.values())
        # Without its log, no old file is part of any version, or could later be traced to its video.
        doomed = {path for path, name in named.items() if must_cut or name in self._subject.former_holders}
        self._delete([file for path, file in data_files(log).items() if path in doomed])
        if must_cut:
            cut_off_past(log)
        return bool(doomed)

    def _delete_old_files(self, table: Table) -> bool:
        """These logs name no video, but their files hold many."""
        log = self._lake.log(table)
        files = data_files(log)
        log.fence()  # None of those files can be committed after this.
        for current in log.files():
            files.pop(current.path, None)
        holds = in_parallel(lambda file: self._holds(table, file), files.values())
        self._delete([file for file, doomed in zip(files.values(), holds, strict=True) if doomed])
        return any(holds)

    def _holds(self, table: Table, file: File) -> bool:
        try:
            rows = with_columns(read_parquet(file.location), table.schema)
        except DamageError:
            return True  # Half written, so there is no telling.
        hashes = pa.array(self._subject.hashes, pa.string())
        return bool(
            ("video_id" in table.schema.names and self._unexplained(rows))
            or (
                "content_hash" in table.schema.names
                and len(rows.filter(pc.is_in(rows["content_hash"], hashes)))
            )
            or self._mentions.are_in(rows)
            or (table is VIDEOS and self._names_patient(rows))
        )

    def _names_patient(self, rows: pa.Table) -> bool:
        """Another's video may once have been taken for theirs."""
        named = set(filter(None, rows["patient"].unique().to_pylist()))
        return not set(map(patient_key, self._subject.patients)).isdisjoint(map(patient_key, named))

    def _unexplained(self, rows: pa.Table) -> list[VideoName]:
        names = (
            rows.select(VIDEO_COLUMNS).drop_null().group_by(VIDEO_COLUMNS, use_threads=False).aggregate([])
        )
        return [name for name in zip(*names.to_pydict().values(), strict=True) if name not in self._others]

    def _delete(self, files: list[File]) -> None:
        in_parallel(lambda file: file.location.delete(), files)
        self.files_deleted += len(files)


def _explained(lake: Lake, subject: Subject) -> set[VideoName]:
    """An id whose file could never be read, and that has since gone, shows nothing of whose it was."""
    datasets = {dataset for dataset, _ in subject.videos}
    return {(video.dataset, video.video_id) for video in lake.videos(status=None)} | {
        name
        for name, rows in past_rows(lake).items()
        if name[0] not in datasets or any(row.hashes for row in rows)
    }
