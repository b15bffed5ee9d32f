"""The temporal half of a phase model: a vector per sample in, a phase per sample out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from surglake.bundle import Bundle
from surglake.inference.decoder import DecoderState, Penalties, decode, hold_step
from surglake.inference.loading import with_weights_of
from surglake.inference.networks import build_temporal
from surglake.models.protocols import split_states, stack_states
from surglake.models.runtime import dump_tensors
from surglake.timeline import Timeline
from surglake_schemas.errors import SurglakeError, UsageError

_WHOLE_VIDEO_BYTES = 16 * 2**20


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
        self.network = with_weights_of(bundle, build_temporal(self.manifest))
        self._penalties = Penalties(
            self.network.switch_costs.numpy()[None], self.network.return_tolls.numpy()[None]
        )

    @torch.no_grad()
    def run(self, inputs: Iterable[np.ndarray], times_s: np.ndarray | None = None) -> Timeline:
        """A whole video, given as consecutive (samples, width) pieces. Times default to the model's grid."""
        manifest, logits = self.manifest, self._logits(iter(inputs))
        return Timeline(
            manifest.id,
            manifest.phases,
            manifest.sampling.fps,
            np.arange(len(logits)) / manifest.sampling.fps if times_s is None else times_s,
            logits.softmax(dim=1).numpy(),
            decode(logits.numpy(), self._penalties, manifest.offline)[0],
            manifest.offline,
        )

    def start(self) -> RecognizerState:
        if self.manifest.offline:
            raise UsageError(
                f"{self.manifest.id} looks at later frames, so it cannot stream: train one without --offline"
            )
        held = DecoderState.start(1, len(self.manifest.phases))._asdict()
        return RecognizerState(
            self.network.initial_state() | {k: torch.tensor(v[0]) for k, v in held.items()}
        )

    @torch.no_grad()
    def step(self, states: Sequence[RecognizerState], inputs: np.ndarray) -> Decisions:
        """The next sample, (B, width), of B different streams, in constant time. Updates `states`."""
        before = stack_states([state.tensors for state in states])
        held = DecoderState(*(before.pop(name).numpy().copy() for name in DecoderState._fields))
        logits, after = self.network.step(self._checked(inputs), before)
        hold_step(
            logits.numpy(), Penalties(*(each.repeat(len(states), axis=0) for each in self._penalties)), held
        )
        after |= zip(DecoderState._fields, map(torch.tensor, held), strict=True)
        for state, tensors in zip(states, split_states(after, len(states)), strict=True):
            state.tensors = tensors
        return Decisions(logits.softmax(dim=1).numpy(), held.shown)

    def _logits(self, pieces: Iterator[np.ndarray]) -> Tensor:
        """A video at once is fastest. One too long to hold goes a sample at a time, as a stream does."""
        kept, size = [], 0
        for piece in pieces:
            kept.append(piece)
            if size > _WHOLE_VIDEO_BYTES and not self.manifest.offline:
                state, rows = stack_states([self.network.initial_state()]), []
                for vector in (row for piece in chain(kept, pieces) for row in self._checked(piece).split(1)):
                    stepped, state = self.network.step(vector, state)
                    rows.append(stepped[0].tolist())
                return torch.tensor(rows)
            size += piece.nbytes
        logits: Tensor = self.network(self._checked(np.concatenate(kept)))[-1]
        return logits

    def _checked(self, inputs: np.ndarray) -> Tensor:
        width = self.manifest.network.get("width", inputs.shape[1])
        if inputs.shape[1] != width:
            raise SurglakeError(f"{self.manifest.id} reads {width} numbers per sample, not {inputs.shape[1]}")
        return torch.tensor(inputs, dtype=torch.float32)
