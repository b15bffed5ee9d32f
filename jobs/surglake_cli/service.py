"""Telling the user whether a model that a command has made is in service."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from surglake.bundle import Bundle
    from surglake.lake import Lake


def live_version(lake: "Lake", model: "Bundle") -> tuple[str | None, str]:
    """The live version of the model's name, and a line that says so."""

    live = lake.models.live().get(model.manifest.name)
    if live is None:
        return None, f"{model.id} is not live until `surglake models promote {model.id}`"
    if live.id == model.id:
        return live.id, f"{live.id} is live"
    if not model.manifest.is_phase_model:
        return live.id, f"{live.id} stays live, until a model that reads {model.id} is promoted"
    command = f"surglake models promote {model.id}"
    return live.id, f"{live.id} stays live. To compare the two and put {model.id} into service: `{command}`"
