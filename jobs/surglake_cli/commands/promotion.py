"""`models promote`, `rollback` and `remove`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from surglake_cli.options import DEFAULT_LAKE, AsJson, Device, LakeUri, Verbose
from surglake_cli.output import Rows, emit, next_step
from surglake_schemas.errors import SurglakeError

if TYPE_CHECKING:
    from surglake.bundle import Bundle
    from surglake.lake import Lake
    from surglake.training.promotion import Comparison

_SHOWN = ("accuracy", "jaccard", "edit")


def promote(
    model: Annotated[str, typer.Argument(help="name@version, or a name for its newest version.")],
    dataset: Annotated[
        str | None, typer.Option(help="Where to compare; by default where it was trained.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it is worse, or cannot be compared.")
    ] = False,
    device: Device = "auto",
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Put a version into service, if it is as accurate as the live one on videos that neither learnt from."""
    from surglake.lake.access_log import log_access
    from surglake.training.promotion import Incomparable
    from surglake_cli.lakes import existing_lake
    from surglake_jobs.promote import compare_with_live

    opened = existing_lake(lake)
    new = opened.models.version(model)
    new.check()
    live = opened.models.live().get(new.manifest.name)
    result: dict[str, Any] = {"model": new.id, "previous": live and live.id, "comparison": None}
    if live and live.id == new.id:
        emit({**result, "live": new.id, "objection": None}, as_json, f"{new.id} is live already")
        return
    objection: str | None = None
    text: list[str | Rows] = []
    if live:
        try:
            comparisons = compare_with_live(opened, live, new, dataset)
        except Incomparable as reason:
            objection = f"{new.id} cannot be compared with {live.id}: {reason}"
        else:
            facts, tables = zip(*(_described(each, live.id, new.id) for each in comparisons), strict=True)
            result |= {"comparison": facts[0], "comparisons": facts}
            text = [part for table in tables for part in table]
            if worse := [each.dataset for each in comparisons if each.is_worse]:
                where = f" on {', '.join(worse)}" if len(comparisons) > 1 else ""
                objection = f"{new.id} is less accurate than {live.id}{where}"
        if objection and not force:
            emit({**result, "live": live.id, "objection": objection}, as_json, *text)
            raise SurglakeError(
                f"{objection}. {live.id} stays live. --force promotes {new.id} all the same, and "
                f"`surglake models remove {new.id}` drops it"
            )
    opened.models.promote(new.id, forced=objection is not None, over=live.id if live else None)
    log_access(opened, "promoted", item=new.id)
    undo = f". `surglake models rollback {new.manifest.name}` puts {live.id} back" if live else ""
    text += [f"Forced: {objection}" if objection else "", f"{new.id} is live{undo}"]
    emit({**result, "live": new.id, "objection": objection}, as_json, *text)
    _name_next_step(lake, opened, new)


def _described(comparison: "Comparison", live: str, new: str) -> tuple[dict[str, Any], list[str | Rows]]:
    summaries = {live: comparison.live.summary, new: comparison.new.summary}
    videos = list(comparison.new.videos)
    rows = [
        {"model": model, **{name: f"{summary[name] or 0:.2%}" for name in _SHOWN}}
        for model, summary in summaries.items()
    ]
    caption = (
        f"Held-out videos of {comparison.dataset}: {len(videos)}. Protocol strict; no test video is used"
    )
    return {"dataset": comparison.dataset, "videos": videos, "scores": summaries}, [caption, rows]


def _name_next_step(uri: str, lake: "Lake", live: "Bundle") -> None:
    """The duration views show an earlier version's predictions wherever the live one has none."""

    manifest = live.manifest
    if manifest.is_phase_model and lake.videos(manifest.dataset):
        next_step(uri, "predict", "--dataset", manifest.dataset, "--model", f"{manifest.name}@live")
    else:
        next_step(uri, "status")


def rollback(
    name: Annotated[str, typer.Argument(help="A model's name, with no version.")],
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Put the version that was live before back into service. Repeat it to go further back."""
    from surglake.lake.access_log import log_access
    from surglake_cli.lakes import existing_lake

    opened = existing_lake(lake)
    previous = opened.models.live().get(name)
    live = opened.models.rollback(name)
    log_access(opened, "rolled_back", item=live.id)
    emit({"live": live.id, "previous": previous and previous.id}, as_json, f"{live.id} is live again")
    _name_next_step(lake, opened, live)


def remove(
    model: Annotated[str, typer.Argument(help="name@version.")],
    force: Annotated[
        bool, typer.Option("--force", help="Even a name's last version, or one that recorded streams.")
    ] = False,
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Delete a version for good, with its predictions, features, scores and reports."""
    from surglake.upkeep.model_removal import remove_model
    from surglake_cli.lakes import existing_lake

    opened = existing_lake(lake)
    removed = remove_model(opened, model, force)
    emit({"removed": removed.id}, as_json, f"Removed {removed.id}")
    read = {parent.id for bundle in opened.models.all() for parent in bundle.parents.values()}
    read |= {bundle.id for bundle in opened.models.live().values()}
    unread = [parent.id for parent in removed.parents.values() if parent.id not in read]
    next_step(lake, "models", *(["remove", unread[0]] if unread else []))
