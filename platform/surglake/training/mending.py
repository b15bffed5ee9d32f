"""A training that is done again to mend a damaged model must leave a usable one in service."""

import logging

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.lake.freshness import pooled_fingerprints


def stand_in(lake: Lake, bundle: Bundle) -> None:
    """Put `bundle` into service if the live version is damaged, and was made in the same way."""
    live = lake.models.live().get(bundle.manifest.name)
    if live is None or live.id == bundle.id or not _redoes(lake, bundle, live):
        return
    if not live.is_whole() and bundle.is_whole():
        lake.models.promote(bundle.id, over=live.id, action="mend")
        logging.getLogger("surglake").warning("%s is damaged, so %s is live in its place", live.id, bundle.id)


def _redoes(lake: Lake, new: Bundle, old: Bundle) -> bool:
    """The same settings and data. A fingerprint cannot tell once a parent has been made again."""
    if new.manifest.fingerprint == old.manifest.fingerprint:
        return True

    def recipe(bundle: Bundle) -> tuple[object, ...]:
        manifest = bundle.manifest
        parents = {role: parent.manifest.fingerprint for role, parent in bundle.parents.items()}
        return manifest.datasets, manifest.started_from, manifest.settings, parents

    if new.manifest.parents == old.manifest.parents or recipe(new) != recipe(old):
        return False
    manifest = old.manifest
    return manifest.trained_on == pooled_fingerprints(lake, manifest.datasets, manifest.role, manifest.inputs)
