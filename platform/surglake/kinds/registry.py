"""Finding a kind by its name. A plug-in is imported only when its own name is asked for."""

import logging
import re
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from surglake.bundle import Bundle
from surglake.kinds import backbone, gcn, lstm, segmenter, tcn
from surglake.kinds.record import TASKS, Kind
from surglake_schemas.errors import KindError
from surglake_schemas.manifest import KIND_PATTERN, Manifest

GROUP = "surglake.models"
BUILT_IN: dict[str, Kind[Any]] = {
    "backbone": backbone.KIND,
    "segmenter": segmenter.KIND,
    "tcn": tcn.KIND,
    "lstm": lstm.KIND,
    "gcn": gcn.KIND,
}
_OPEN_TASKS = ("temporal", "encoder")
_RESERVED = ("ingest", "graph", "fused")
"""`fit` gives these words a meaning of their own, where it also takes a kind."""


def kind_names() -> list[str]:
    """The built-in kinds, then those that installed packages offer, whether or not they load."""
    return [*BUILT_IN, *sorted(entry_points(group=GROUP).names - BUILT_IN.keys())]


def find_kind(name: str) -> Kind[Any]:
    """The record of a built-in or installed kind. Raises `KindError` if it is missing or broken."""
    return BUILT_IN.get(name) or _plug_in(name)


def kind_of(manifest: Manifest) -> Kind[Any]:
    """The kind that can run this model. Raises `KindError` if there is none."""
    try:
        kind = find_kind(manifest.kind)
    except KindError as error:
        raise KindError(f"{manifest.id} cannot run. {error}") from error
    if (kind.role, kind.revision) != (manifest.role, manifest.kind_revision):
        raise KindError(
            f"{manifest.id} is a {manifest.role} made by revision {manifest.kind_revision} of the kind "
            f"{manifest.kind!r}, but the installed one is revision {kind.revision} and makes a {kind.role}. "
            "Install the package that made it, or train it again"
        )
    return kind


def why_it_cannot_run(bundle: Bundle) -> str | None:
    """None if this model and its parents can all be built."""
    try:
        for part in bundle.lineage():
            kind_of(part.manifest)
    except KindError as error:
        return str(error)
    return None


def missing_kinds(bundle: Bundle) -> list[str]:
    """Those that it or its parents need, and no package offers. It imports none, and so is quick."""
    plug_ins = {part.manifest.kind for part in bundle.lineage()} - BUILT_IN.keys()
    return sorted(plug_ins.difference(kind_names())) if plug_ins else []


def warn_of_namesakes(name: str) -> None:
    """No package can replace a built-in kind, and its author should hear of that."""
    for entry in entry_points(group=GROUP, name=name) if name in BUILT_IN else ():
        logging.getLogger("surglake").warning(
            "%s offers a kind %r, which is ignored: a built-in kind has that name", _package(entry), name
        )


@cache
def _plug_in(name: str) -> Kind[Any]:
    entries = list(entry_points(group=GROUP, name=name))
    if not entries:
        raise KindError(
            f"No installed package offers the kind {name!r} (kinds: {', '.join(kind_names())}). "
            "If it is a plug-in, install it with pip"
        )
    if len(entries) > 1:
        packages = " and ".join(sorted(map(_package, entries)))
        raise KindError(f"{packages} each offer a kind {name!r}: uninstall all but one")
    [entry] = entries
    about = f"The kind {name!r} of {_package(entry)}"
    try:
        kind: Kind[Any] = entry.load()
    except Exception as error:
        raise KindError(f"{about} fails to load: {type(error).__name__}: {error}") from error
    if fault := _fault(name, kind):
        raise KindError(f"{about} cannot be used: {fault}")
    return kind


def _fault(name: str, kind: object) -> str | None:
    if not re.fullmatch(KIND_PATTERN, name) or name in _RESERVED:
        return f"a name is up to 40 letters, digits, '_' and '-', and is none of {', '.join(_RESERVED)}"
    if not isinstance(kind, Kind):
        return f"its entry point must name a surglake.kinds.Kind, not a {type(kind).__name__}"
    if kind.task not in _OPEN_TASKS:
        return f"its task must be {' or '.join(_OPEN_TASKS)}, not {kind.task!r}"
    base = TASKS[kind.task].settings
    if not (isinstance(kind.settings, type) and issubclass(kind.settings, base)):
        return f"its settings must be a subclass of surglake.kinds.{base.__name__}"
    return None


def _package(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module
