"""Starting a training from another model's weights."""

import logging
import re
from collections.abc import Iterator
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from surglake.bundle import Bundle
from surglake.kinds.networks import build_network
from surglake.lake import Lake
from surglake.lake.names import match_names
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import PHASE_MODEL, Manifest
from surglake_schemas.tables import SCENE_GRAPHS, TOOL_LABELS

_MEMBER = re.compile(r"^members\.(\d+)\.")
_LEARNT_BY_A_PHASE_MODEL = ("context.", "members.")
"""The rest, such as the temperature and the decoder, is fitted afresh once these are final."""


def check_start(lake: Lake, manifest: Manifest, start: Bundle) -> None:
    """Raise if its weights would mean nothing to the planned model. Warn of what would flatter a score."""
    theirs, warn = start.manifest, logging.getLogger("surglake").warning
    if not manifest.settings["epochs"]:
        raise UsageError(
            f"With epochs=0 nothing is learnt: give the setting `epochs=N`, or use {start.id} itself"
        )
    if manifest.inputs.keys() != theirs.inputs.keys():
        raise UsageError(
            f"{start.id} reads {' and '.join(theirs.inputs)}, not {' and '.join(manifest.inputs)}"
        )
    for table, field in ((TOOL_LABELS, "tools"), (SCENE_GRAPHS, "classes")):
        if table.name in manifest.inputs and getattr(manifest, field) != getattr(theirs, field):
            raise UsageError(
                f"{start.id} reads the {field} {', '.join(getattr(theirs, field))}, in that order, and here "
                f"they are {', '.join(getattr(manifest, field))}"
            )
    initial_network(manifest, start)
    for read, source in manifest.inputs.items():
        if source != theirs.inputs[read]:
            message = "Warning: %s learnt from the %s of %s. That helps only if those of %s are alike"
            warn(message, start.id, read, theirs.inputs[read], source)
    members, hashes = theirs.network.get("members", 1), set(theirs.content_hashes)
    known = [
        video.video_id
        for dataset in manifest.datasets
        for video in lake.videos(dataset)
        if (video.key in theirs.seen or video.content_hash in hashes)
        and (video.split == "test" or video.key in manifest.held_out)
        and (
            video.split == "test" or theirs.held_out.get(video.key) != manifest.held_out[video.key] % members
        )
    ]
    if known:
        message = "Warning: %s has seen %d videos that are held out here, such as %s, and scores will flatter"
        warn(message, start.id, len(known), known[0])


def initial_network(manifest: Manifest, start: Bundle | None) -> Any:
    """The network as training begins: with the weights of `start`, or else those that its settings name."""
    network = build_network(manifest, pretrained=start is None)
    if start is None:
        return network
    ours, theirs = _learnt(manifest, network.state_dict()), _weights_for(manifest, start)
    # A head that only one of the two has is left out, or begins afresh.
    shared = {_part(name) for name in ours} & {_part(name) for name in theirs}
    named_axes = list(_named_axes(manifest, start.manifest, ours))
    for name in sorted(name for name in {*ours, *theirs} if _part(name) in shared):
        axes = {axis: places for tensor, axis, places in named_axes if tensor == name}
        if name not in ours or name not in theirs or not _copy(theirs[name], ours[name], axes):
            raise _misfit(manifest, start, name)
    return network


def _weights_for(manifest: Manifest, start: Bundle) -> dict[str, Tensor]:
    """Its weights, with as many members as `manifest` has. If it has too few, they repeat."""
    weights = _learnt(manifest, safetensors.torch.load(start.read_weights()))
    had, wanted = (each.network.get("members", 1) for each in (start.manifest, manifest))
    renamed = {name: tensor for name, tensor in weights.items() if not _MEMBER.match(name)}
    for name, tensor in weights.items():
        if member := _MEMBER.match(name):
            renamed |= {
                f"members.{n}.{name[member.end() :]}": tensor for n in range(int(member[1]), wanted, had)
            }
    return renamed


def _learnt(manifest: Manifest, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    if manifest.role != PHASE_MODEL:
        return weights
    return {name: tensor for name, tensor in weights.items() if name.startswith(_LEARNT_BY_A_PHASE_MODEL)}


def _part(name: str) -> str:
    return name.partition(".")[0]


def _named_axes(
    manifest: Manifest, start: Manifest, weights: dict[str, Tensor]
) -> Iterator[tuple[str, int, dict[int, int]]]:
    """The axes that run over phases, tools or classes which differ, with our place for each of theirs.

    A kind need not declare them: they are the axes that grow when a name is added.
    """
    for field in ("phases", "tools", "classes"):
        ours, theirs = getattr(manifest, field), getattr(start, field)
        if ours == theirs or not ours:
            continue
        meant = list(match_names(theirs, ours).values())
        places = {place: ours.index(name) for place, name in enumerate(meant) if name in ours}
        grown = build_network(manifest.model_copy(update={field: [*ours, ""]})).state_dict()
        for name, tensor in weights.items():
            for axis, size in enumerate(tensor.shape):
                if size != grown[name].shape[axis]:
                    yield name, axis, places if size == len(ours) else {}


def _copy(source: Tensor, target: Tensor, named_axes: dict[int, dict[int, int]]) -> bool:
    """False if they differ in any other axis."""
    if source.ndim != target.ndim or any(
        source.shape[axis] != size for axis, size in enumerate(target.shape) if axis not in named_axes
    ):
        return False
    if not named_axes:
        target.copy_(source)
        return True
    by_axis = [named_axes.get(axis, {n: n for n in range(size)}) for axis, size in enumerate(target.shape)]
    from_places = torch.meshgrid(*(torch.tensor([*p], dtype=torch.long) for p in by_axis), indexing="ij")
    to_places = torch.meshgrid(
        *(torch.tensor([*p.values()], dtype=torch.long) for p in by_axis), indexing="ij"
    )
    target[to_places] = source[from_places]
    return True


def _misfit(manifest: Manifest, start: Bundle, tensor: str) -> UsageError:
    ours, theirs = ({**each.network, **each.settings} for each in (manifest, start.manifest))
    changed = [
        f"{key} is {value}, not {theirs.get(key)}" for key, value in ours.items() if theirs.get(key) != value
    ]
    return UsageError(
        f"The weights of {start.id} do not fit this network (first at {tensor}). "
        f"Here {'; '.join(changed) or 'the input differs'}. "
        "Keep the settings that shape the network as they were"
    )
