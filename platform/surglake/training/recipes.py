"""The default recipe depends on whether there is a GPU. A model keeps the one that it began with."""

from collections.abc import Callable
from dataclasses import replace

from surglake.kinds.registry import find_kind
from surglake.lake import Lake
from surglake.lake.unfinished_runs import unfinished_runs
from surglake.training.plan import Request, settings_for
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import Manifest


def with_recipe(
    lake: Lake, request: Request, has_gpu: Callable[[], bool], part_of: str | None = None
) -> Request:
    """`has_gpu` is asked only for a model that has no recipe yet, since asking may start a GPU node.

    `part_of` names the phase model that this one is for. It may have had another model's twin as its part.
    """
    earlier = _earlier(lake, request, part_of)
    kept = _was_for_gpu(request, earlier) if earlier and earlier.kind == request.kind else None
    return replace(request, has_gpu=has_gpu() if kept is None else kept)


def _earlier(lake: Lake, request: Request, part_of: str | None) -> Manifest | None:
    newest = lake.models.newest()
    if request.name in newest:
        return newest[request.name].manifest
    if part_of in newest and (part := newest[part_of].parents.get(find_kind(request.kind).role)):
        return part.manifest
    return next((plan for plan in unfinished_runs(lake.root).values() if plan.name == request.name), None)


def _was_for_gpu(request: Request, earlier: Manifest) -> bool | None:
    """None if it had neither recipe, as under another preset. One that both share counts as the CPU's."""
    kind = find_kind(request.kind)
    try:
        # The videos with tools may have become more since.
        recipes = [
            (has_gpu, dict(settings_for(replace(request, has_gpu=has_gpu), videos_with_tools)))
            for has_gpu in (False, True)
            for videos_with_tools in (0, 1)
        ]
    except UsageError:  # Planning reports it, if it holds for the recipe that is chosen.
        return None
    had, first = kind.values_in(earlier), recipes[0][1]
    telling = {name for _, recipe in recipes for name in recipe if recipe[name] != first.get(name)}
    # A sweep, or a later release, may have changed a recipe's lesser settings.
    for names in (telling, telling & {"architecture"} or telling):
        for has_gpu, recipe in recipes:
            if all(recipe.get(name) == had.get(name) for name in names):
                return has_gpu
    return None
