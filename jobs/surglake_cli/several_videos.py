"""`predict` on several files, or on a folder."""

import json
from collections.abc import Sequence

from surglake.bundle import Bundle
from surglake.readers.surgeries import find_surgeries
from surglake.reporting import timelines
from surglake.reporting.captions import clock
from surglake.reporting.file_names import file_name
from surglake.reporting.spreadsheet import csv_text
from surglake.storage import Location
from surglake.timeline import Timeline
from surglake_cli.output import emit, exit_if_failed
from surglake_jobs.progress import progress_bar
from surglake_schemas.errors import StorageError, SurglakeError, UsageError
from surglake_schemas.records import fingerprint

_ONE_FILE_FORMATS = (".csv", ".json")


def predict_several(
    bundle: Bundle,
    places: Sequence[str],
    out: str | None,
    file_format: str | None,
    reveal: bool,
    as_json: bool,
) -> None:
    """`out` is one .csv or .json for all of them, or a folder that gets a file for each."""
    target = Location.of(out) if out else None
    is_one_file = target is not None and target.suffix in _ONE_FILE_FORMATS
    if target and not is_one_file and target.suffix in timelines.FORMATS:
        raise UsageError(
            f"One {target.suffix} cannot hold several videos: give --out FOLDER --format {target.suffix[1:]}"
        )
    if file_format and (target is None or is_one_file):
        raise UsageError("--format goes with --out FOLDER")
    surgeries = find_surgeries([Location.of(place) for place in places], target)

    from surglake.inference.parts import predict_parts
    from surglake.inference.phase_model import PhaseModel, check_reads_video

    check_reads_video(bundle.manifest)
    model, failed, done, taken = PhaseModel(bundle), {}, dict[str, Timeline](), set[str]()
    with progress_bar("Videos", len(surgeries)) as show:
        for position, surgery in enumerate(surgeries, 1):
            files, name = [file.location for file in surgery.videos], file_name(surgery.video_id)
            name += f"_{fingerprint(surgery.video_id)[:8]}" * (name.casefold() in taken)
            taken.add(name.casefold())
            own = target / f"{name}.{file_format or 'csv'}" if target and not is_one_file else None
            source = files[0] if len(files) == 1 else None
            try:
                if surgery.problems:
                    raise SurglakeError("; ".join(surgery.problems))
                if own and own.suffix == ".mp4" and source is None:
                    raise SurglakeError("an overlay needs the surgery in one file")
                if own:
                    timelines.check_destination(own, source)
                timeline = predict_parts(model, files)
                if own:
                    timelines.write_timeline(timeline, own, source, reveal=reveal)
                done[surgery.video_id] = timeline
            except StorageError:
                raise
            except SurglakeError as error:
                failed[surgery.video_id] = str(error)
            show(position)

    def as_data() -> list[dict[str, object]]:
        return [{"video": video_id} | timelines.timeline_json(found) for video_id, found in done.items()]

    if target and is_one_file and done:
        target.write_bytes((json.dumps(as_data()) if target.suffix == ".json" else _one_csv(done)).encode())
    emit(
        as_data() if as_json else None,
        as_json,
        [
            {"video": video_id, "start": clock(s.start_s), "end": clock(s.end_s), "phase": s.name}
            for video_id, timeline in done.items()
            for s in ([] if out else timeline.segments())
        ],
        *(
            f"{video_id}: no surgery was seen"
            for video_id, timeline in done.items()
            if not timeline.segments()
        ),
        f"{bundle.id}: {len(done)} of {len(surgeries)} videos predicted",
        f"Wrote {out}" if out and done else "",
    )
    exit_if_failed(failed)


def _one_csv(found: dict[str, Timeline]) -> str:
    """The columns of one video's file, and then `video`."""
    parts: list[str] = []
    for video_id, timeline in found.items():
        header, *rows = timelines.timeline_rows(timeline)
        parts += [csv_text([] if parts else [[*header, "video"]]), csv_text([*row, video_id] for row in rows)]
    return "".join(parts)
