"""Pretrained weights: from the Hugging Face hub (through its cache), from a folder, or none."""

from pathlib import Path
from typing import Any

import timm
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError, safe_open
from torch import nn

HUB, RANDOM = "hub", "random"
WEIGHTS_FILE = "model.safetensors"


def pretrained_file(repository: str, weights: str, filename: str = WEIGHTS_FILE) -> Path:
    """`weights` is "hub", or a folder that holds the file, directly or as `models fetch` lays it out."""
    if weights != HUB:
        folder = Path(weights).expanduser()
        for path in (folder / repository / filename, folder / filename):
            if path.is_file():
                return _whole(path, repository)
        raise FileNotFoundError(f"{folder} holds neither {filename} nor {repository}/{filename}")
    # Asking the cache first spares a request to the hub on every run.
    if isinstance(cached := try_to_load_from_cache(repository, filename), str):
        return _whole(Path(cached), repository)
    try:
        return Path(hf_hub_download(repository, filename))
    except Exception as error:
        raise FileNotFoundError(
            f"Cannot download {repository} ({type(error).__name__}). On a machine with a network, run "
            f"`surglake models fetch {repository} --out FOLDER`; then give the setting `weights=FOLDER`"
        ) from error


def _whole(file: Path, repository: str) -> Path:
    try:
        if file.name == WEIGHTS_FILE:
            safe_open(file, "pt")
    except SafetensorError as error:
        raise OSError(
            f"{file} is cut short, or is not safetensors. Delete it, and get it again: "
            f"`surglake models fetch {repository}`"
        ) from error
    return file


def timm_repository(name: str) -> str:
    config = timm.get_pretrained_cfg(name)
    if not config.hf_hub_id:
        raise FileNotFoundError(
            f"timm has no pretrained weights for {name}: give the setting `weights=random`"
        )
    return str(config.hf_hub_id)


def create_timm(name: str, weights: str, **options: Any) -> nn.Module:
    """`options` go to `timm.create_model`. `weights` is "hub", "random" or a folder."""
    if weights == RANDOM:
        return timm.create_model(name, **options)
    file = pretrained_file(timm_repository(name), weights)
    return timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": str(file)}, **options)
