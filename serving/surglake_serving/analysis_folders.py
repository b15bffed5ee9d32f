"""An uploaded video, its progress and its results, as files in the lake."""

from contextlib import suppress

from surglake.lake import Lake
from surglake.lake.layout import ANALYSES
from surglake.lake.served import UPLOAD_NOTE, UPLOAD_PATIENT, UPLOAD_VIDEO, uploads
from surglake.storage import Location
from surglake_schemas.http import Analysis, Refusal

_PROGRESS = "progress.json"


class AnalysisFolder:
    """The request is written once, and marks the analysis as existing. The video stays until it has ended."""

    def __init__(self, lake: Lake, analysis_id: str) -> None:
        self._folder = lake.root / ANALYSES / analysis_id
        self.video, self._request = self._folder / UPLOAD_VIDEO, self._folder / UPLOAD_NOTE
        self.patient = self._folder / UPLOAD_PATIENT

    def result(self, extension: str) -> Location:
        return self._folder / f"result.{extension}"

    def create(self, analysis: Analysis) -> None:
        self._request.write_bytes(analysis.model_dump_json().encode())

    def read(self) -> Analysis:
        try:
            request, progress = self._request.read_bytes(), self._folder / _PROGRESS
            return Analysis.model_validate_json(progress.read_bytes() if progress.exists() else request)
        except FileNotFoundError:
            raise Refusal(
                404, "There is no such analysis: it may have been deleted, or have expired"
            ) from None

    def update(self, analysis: Analysis) -> bool:
        """False if it has been deleted. Asked after writing, so that a write cannot outlive a deletion."""
        try:
            (self._folder / _PROGRESS).write_bytes(analysis.model_dump_json().encode())
        except FileNotFoundError:
            return False
        if not (exists := self._request.exists()):
            self.delete()
        return exists

    def fail(self, why: str) -> None:
        """Unless it has been deleted, or another server has finished it."""
        with suppress(Refusal):
            if (analysis := self.read()).status != "done":
                self.update(analysis.model_copy(update={"status": "failed", "error": why}))

    def delete(self) -> None:
        self._request.delete()
        self._folder.delete_folder()
        self._folder.try_deleting_old_versions()

    def delete_video(self) -> None:
        self.video.delete()
        self._folder.try_deleting_old_versions()


def all_analyses(lake: Lake) -> list[Analysis]:
    """Newest first."""
    noted = [
        (files[UPLOAD_NOTE].mtime_ns, key)
        for key, files in uploads(lake.root).items()
        if UPLOAD_NOTE in files
    ]
    found = []
    for _, analysis_id in sorted(noted, reverse=True):
        with suppress(Refusal):  # It has just been deleted.
            found.append(AnalysisFolder(lake, analysis_id).read())
    return found
