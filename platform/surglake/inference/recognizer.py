"""The temporal half of a phase model: a vector per sample in, a phase per sample out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from surglake.bundle import Bundle
from surglake.inference.decoder import UNDECIDED, decode, hold_step
from surglake.inference.networks import build_temporal
from surglake.models.runtime import dump_tensors, with_weights
from surglake.timeline import Timeline
from surglake_schemas.errors import SurglakeError, UsageError


@dataclass
class RecognizerState:
    """All that a model remembers of one stream. Its size does not grow with the stream."""

    tensors: dict[str, Tensor]

    def to_bytes(self) -> bytes:
        return dump_tensors(self.tensors)

    @classmethod
    def from_bytes(cls, data: bytes) -> "RecognizerState":
        return cls(safetensors.torch.load(data))


class Decisions(NamedTuple):
    probabilities: np.ndarray
    """(B, phases)"""
    phase_ids: np.ndarray


class Recognizer:
    """It holds no state, so one serves any number of streams. It is small enough to stay on the CPU."""

    def __init__(self, bundle: Bundle) -> None:
        self.manifest = bundle.manifest
        self.network = with_weights(build_temporal(self.manifest), bundle.read_weights())
        costs = torch.zeros((len(self.manifest.phases),) * 2)
        self._switch_costs = getattr(self.network, "switch_costs", costs).numpy()[None]

    @torch.no_grad()
    def run(self, inputs: Iterable[np.ndarray], times_s: np.ndarray | None = None) -> Timeline:
        """A whole video, given as consecutive (samples, width) pieces. Times default to the model's grid."""
        manifest = self.manifest
        vectors = self._checked(np.concatenate(list(inputs)))
        logits = self.network(vectors)[-1]
        return Timeline(
            manifest.id,
            manifest.phases,
            manifest.sampling.fps,
            np.arange(len(vectors)) / manifest.sampling.fps if times_s is None else times_s,
            logits.softmax(dim=1).numpy(),
            decode(logits.numpy(), self._switch_costs, manifest.offline)[0],
            manifest.offline,
        )

    def start(self) -> RecognizerState:
        if self.manifest.offline:
            raise UsageError(
                f"{self.manifest.id} looks at later frames, so it cannot stream: train one without --offline"
            )
        decoder = {"shown": torch.tensor(UNDECIDED), "evidence": torch.zeros(len(self.manifest.phases))}
        return RecognizerState({**self.network.initial_state(), **decoder})

    @torch.no_grad()
    def step(self, states: Sequence[RecognizerState], inputs: np.ndarray) -> Decisions:
        """The next sample, (B, width), of B different streams, in constant time. Updates `states`."""
        logits = self.network.step([state.tensors for state in states], self._checked(inputs))
        shown, evidence = (torch.stack([s.tensors[name] for s in states]) for name in ("shown", "evidence"))
        hold_step(
            logits.numpy(), self._switch_costs.repeat(len(states), axis=0), shown.numpy(), evidence.numpy()
        )
        for state, phase_id, gathered in zip(states, shown, evidence, strict=True):
            state.tensors["shown"].copy_(phase_id)
            state.tensors["evidence"].copy_(gathered)
        return Decisions(logits.softmax(dim=1).numpy(), shown.numpy())

    def _checked(self, inputs: np.ndarray) -> Tensor:
        width = self.manifest.network.get("width", inputs.shape[1])
        if inputs.shape[1] != width:
            raise SurglakeError(f"{self.manifest.id} reads {width} numbers per sample, not {inputs.shape[1]}")
        return torch.tensor(inputs, dtype=torch.float32)
