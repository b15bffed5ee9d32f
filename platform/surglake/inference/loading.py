"""Giving a network a bundle's weights, and keeping a worker's networks loaded from one task to the next."""

from collections.abc import Callable
from threading import Condition
from typing import Any, TypeVar

from cachetools import LRUCache, cached

from surglake.bundle import WEIGHTS, Bundle
from surglake.models.runtime import Network, with_weights
from surglake_schemas.errors import DamagedModel

Part = TypeVar("Part")


def with_weights_of(bundle: Bundle, network: Network) -> Network:
    try:
        return with_weights(network, bundle.read_weights())
    except RuntimeError as error:
        raise DamagedModel(
            f"{bundle.folder / WEIGHTS} does not fit the manifest of {bundle.id}. Restore both from a "
            "backup, or delete the weights and rerun the command that made them"
        ) from error


# With a condition, threads that ask for a network while it is being built wait for that one.
@cached(
    LRUCache(4),
    key=lambda build, bundle: (build, bundle.folder, bundle.manifest.created_at),
    condition=Condition(),
)
def _load(build: Callable[[Bundle], Any], bundle: Bundle) -> Any:
    return build(bundle)


def loaded(build: Callable[[Bundle], Part], bundle: Bundle) -> Part:
    """`build(bundle)`, once per process."""
    part: Part = _load(build, bundle)
    return part
