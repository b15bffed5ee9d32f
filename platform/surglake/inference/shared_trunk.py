"""Whether one pass of a frozen trunk can serve both a backbone and a segmenter. No torch."""

from collections.abc import Mapping
from typing import Any

from safetensors import deserialize

from surglake.bundle import Bundle
from surglake_schemas.manifest import INT8, Manifest, Role


def trunk_settings(backbone: Manifest) -> dict[str, Any] | None:
    """Those of a segmenter that shows the same trunk the same pixels. None if training has changed it."""
    settings = backbone.settings
    if backbone.kind != "backbone" or backbone.precision == INT8 or not settings["frozen"]:
        return None
    return {
        "architecture": "dino",
        "encoder": settings["architecture"],
        "size_px": settings["size_px"],
        "find_picture": backbone.finds_picture,
    }


def share_trunk(parts: Mapping[Role, Bundle]) -> bool:
    """The weights are compared too, since the same settings can name different files."""
    backbone, segmenter = parts.get("backbone"), parts.get("segmenter")
    if backbone is None or segmenter is None or not (needed := trunk_settings(backbone.manifest)):
        return False
    has_settings = needed.items() <= {"find_picture": False, **segmenter.manifest.settings}.items()
    return has_settings and _weights(backbone, "trunk.") == _weights(segmenter, "encoder.trunk.")


def _weights(bundle: Bundle, prefix: str) -> dict[str, Any]:
    tensors = deserialize(bundle.read_weights())
    return {name.removeprefix(prefix): tensor for name, tensor in tensors if name.startswith(prefix)}
