"""Surgical video to Delta tables and phase recognition."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surglake.facade.evaluate import evaluate
    from surglake.facade.extract import extract
    from surglake.facade.failures import VideosFailed
    from surglake.facade.fit import fit
    from surglake.facade.ingest import ingest
    from surglake.facade.suggest import suggest
    from surglake.facade.train import train
    from surglake.inference.phase_model import load_model
    from surglake.lake import Lake
    from surglake.training.data.torch_datasets import FrameDataset, SequenceDataset
    from surglake_schemas.errors import SurglakeError

if sys.platform == "win32":
    raise ImportError(
        "surglake does not run on native Windows. Install it inside WSL2 (`wsl --install`), "
        "which can use an NVIDIA GPU too"
    )

__all__ = [
    "FrameDataset",
    "Lake",
    "SequenceDataset",
    "SurglakeError",
    "VideosFailed",
    "evaluate",
    "extract",
    "fit",
    "ingest",
    "load_model",
    "suggest",
    "train",
]

# The hub client reads this when it is first imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

_HOMES = {
    "Lake": "surglake.lake",
    "SurglakeError": "surglake_schemas.errors",
    "VideosFailed": "surglake.facade.failures",
    **{
        name: f"surglake.facade.{name}"
        for name in ("ingest", "fit", "train", "extract", "evaluate", "suggest")
    },
    "FrameDataset": "surglake.training.data.torch_datasets",
    "SequenceDataset": "surglake.training.data.torch_datasets",
    "load_model": "surglake.inference.phase_model",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'surglake' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
