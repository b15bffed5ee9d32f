"""A run's state after its last whole epoch, in one safetensors file, so that a rerun continues from there."""

import json
from collections import defaultdict
from dataclasses import dataclass, field

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from surglake.models.runtime import dump_tensors
from surglake.storage import Location


@dataclass
class Progress:
    history: list[dict[str, float]] = field(default_factory=list)
    """For each epoch: `train_loss`, and the validation scores."""
    best_epoch: int = 0
    """Counted from 1; 0 before any."""
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def save_checkpoint(file: Location, progress: Progress, model: nn.Module, optimizer: Optimizer) -> None:
    notes = json.dumps({"history": progress.history, "best_epoch": progress.best_epoch}).encode()
    frozen = _frozen(model)
    weights = {"model": model.state_dict(), "best": progress.best_weights}
    groups = {
        group: {n: v for n, v in values.items() if n not in frozen} for group, values in weights.items()
    }
    groups |= optimizer.state_dict()["state"]
    tensors = {f"{group}/{name}": value for group, values in groups.items() for name, value in values.items()}
    file.write_bytes(
        dump_tensors({**tensors, "notes/json": torch.frombuffer(bytearray(notes), dtype=torch.uint8)})
    )


def load_checkpoint(file: Location, model: nn.Module, optimizer: Optimizer) -> Progress:
    """A run whose checkpoint is missing or cut short starts from the beginning."""
    try:
        tensors = safetensors.torch.load(file.read_bytes())
    except (FileNotFoundError, safetensors.SafetensorError):
        return Progress()
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, value in tensors.items():
        group, _, name = key.partition("/")
        groups[group][name] = value
    model.load_state_dict(_frozen(model) | groups["model"])
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    moments = {
        int(index): {name: _laid_out_like(parameters[int(index)], value) for name, value in values.items()}
        for index, values in groups.items()
        if index.isdecimal()
    }
    optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
    notes = json.loads(groups["notes"]["json"].numpy().tobytes())
    return Progress(**notes, best_weights=_frozen(model) | groups["best"])


def _frozen(model: nn.Module) -> dict[str, Tensor]:
    """A rerun builds these again. A spotter's trunk is 200 times its own size."""
    return {name: value.data for name, value in model.named_parameters() if not value.requires_grad}


def _laid_out_like(parameter: Tensor, value: Tensor) -> Tensor:
    """Fused optimizers walk a moment and its parameter in memory order, which may be channels-last."""
    return torch.empty_like(parameter).copy_(value) if value.shape == parameter.shape else value
