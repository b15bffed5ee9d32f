"""What a network must offer so that surglake can train it, score it and serve it.

A network is a `torch.nn.Module` that has these methods. It need not inherit from the protocol.
"""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

State = dict[str, Tensor]
"""All that a temporal network remembers of a stream."""


class Encoder(Protocol):
    """A frame in, a feature vector out. It sees each frame alone."""

    feature_width: int
    pixel_mean: Sequence[float]
    """Of red, green and blue, on a scale from 0 to 1."""
    pixel_std: Sequence[float]

    def forward(self, images: Tensor) -> Tensor:
        """(frames, 3, size_px, size_px), already normalised, to (frames, feature_width)."""
        ...


class TemporalNetwork(Protocol):
    """A vector for each sample in, phase logits out. No output depends on a later sample."""

    def forward(self, x: Tensor) -> Tensor:
        """A whole video: (samples, width) to (stages, samples, phases) logits.

        Every stage is trained, and the last gives the answer. Most networks have one.
        """
        ...

    def initial_state(self) -> State:
        """What it remembers before a stream's first sample, with no batch axis."""
        ...

    def step(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        """The next sample of several streams: (streams, width) to (streams, phases) logits, and a new state.

        Each tensor of `state` has a leading axis of streams, which may be of different ages. The new state
        has the same names, shapes and types. Neither the arguments nor the network are changed.
        For export to ONNX, no Python branch may depend on the values in a tensor.
        """
        ...


def stack_states(states: Sequence[State]) -> State:
    """The states of several streams, as `step` takes them."""
    if len(states) == 1:
        return {name: value[None] for name, value in states[0].items()}
    return {name: torch.stack([state[name] for state in states]) for name in states[0]}


def split_states(state: State, count: int) -> list[State]:
    """The reverse of `stack_states`."""
    return [{name: value[index] for name, value in state.items()} for index in range(count)]
