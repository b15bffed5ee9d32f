"""Pretrained weights, fetched ahead of time for a machine with no network."""

import shutil
from itertools import product
from pathlib import Path

import timm

from surglake.devices import usable_gpus
from surglake.kinds import find_kind
from surglake.kinds.segmenter import SegmenterSettings
from surglake.models.pretrained import HUB, RANDOM, WEIGHTS_FILE, pretrained_file, timm_repository
from surglake.training.plan import Request, settings_for
from surglake_schemas.errors import UsageError


def preset_weights(preset: str) -> list[str]:
    """The hub repositories that this preset's backbone and segmenter start from, on this machine."""
    kinds: dict[str, list[str]] = {
        "default": ["backbone", "segmenter"],
        "tecno": ["backbone"],
        "dsg": ["segmenter"],
        "tiny": [],
    }
    if preset not in kinds:
        raise UsageError(f"There is no preset {preset!r} (presets: {', '.join(kinds)})")
    repositories = []
    # With a GPU, a small dataset still gets the CPU's backbone.
    for kind, has_gpu in product(kinds[preset], {False, bool(usable_gpus())}):
        settings = settings_for(Request(kind, "", "", preset, has_gpu=has_gpu))
        if (repository := find_kind(kind).hub_repository) and settings.weights != RANDOM:
            repositories.append(repository(settings))
    if preset == "default":  # The light segmenter is the one for many live streams on a CPU.
        repositories.append(timm_repository(SegmenterSettings().encoder))
    return list(dict.fromkeys(repositories))


def fetch_weights(name: str, folder: Path | None) -> Path:
    """Into the hub's cache, and if given, into `folder` too. `name` is a hub repository or a timm model."""
    if "/" not in name and not timm.is_model(name):
        raise UsageError(
            f"{name!r} is neither a timm model nor a hub repository such as timm/resnet50.tv_in1k"
        )
    repository = name if "/" in name else timm_repository(name)
    files = [pretrained_file(repository, HUB, file) for file in (WEIGHTS_FILE, "config.json")]
    if folder is None:
        return files[0]
    (folder / repository).mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copyfile(file, folder / repository / file.name)
    return folder / repository / WEIGHTS_FILE
