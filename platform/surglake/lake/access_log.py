"""Who did what, and when. A video stands there as its key, so an erasure can leave the log as it is."""

import getpass
import logging
import os
import uuid
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from surglake.lake.rows import Row
from surglake_schemas.access import Action
from surglake_schemas.errors import StorageError
from surglake_schemas.records import video_key
from surglake_schemas.tables import ACCESS_LOG

if TYPE_CHECKING:
    from surglake.lake import Lake


def log_access(
    lake: "Lake",
    action: Action,
    *,
    videos: Iterable[tuple[str, str]] = (),
    item: str | None = None,
    who: str | None = None,
) -> None:
    """Note what a command did.

    Args:
        lake: Whose log.
        action: What was done.
        videos: The dataset and id of each video that it was done to.
        item: What else it was done to, such as a model. It is stored as it is, so it must name no patient.
        who: By default, the user of the operating system.
    """
    common = {"who": who or system_user(), "action": action, "item": item}
    subjects = [about(*video) for video in videos] or [{}]
    lake.rows.append(ACCESS_LOG, [stamped({**common, **subject}) for subject in subjects])


def log_download(
    lake: "Lake", item: str, videos: Collection[tuple[str, str]] = (), *, revealed: bool = False
) -> None:
    """Note that a command wrote a file. Whoever may only read the lake still gets it, with a warning."""
    try:
        log_access(lake, "downloaded", videos=videos, item=item)
        if revealed:
            log_access(lake, "revealed", videos=videos, item=item)
    except (StorageError, OSError) as error:
        logging.getLogger("surglake").warning("The access log has no row for this: %s", error)


def about(dataset: str, video_id: str) -> Row:
    return {"dataset": dataset, "video_key": video_key(dataset, video_id)}


def stamped(row: Row) -> Row:
    return {"event": uuid.uuid4().hex, "happened_at": datetime.now(UTC), **row}


def system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid {os.getuid()}"


def video_keys(lake: "Lake") -> Iterator[Row]:
    return (
        {"dataset": video.dataset, "video_id": video.video_id, "video_key": video.key}
        for video in lake.videos(status=None)
    )
