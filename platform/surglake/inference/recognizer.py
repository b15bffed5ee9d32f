"""The temporal half of a phase model: a vector per sample in, a phase per sample out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor

from surglake.bundle import Bundle
from surglake.inference.decoder import DecoderState, Penalties, decode, hold_step
from surglake.inference.encoding import Encoding
from surglake.inference.loading import with_weights_of
from surglake.kinds.networks import build_network
from surglake.models.footage import FootageJudge, SignalOnly
from surglake.models.protocols import State, split_states, stack_states
from surglake.models.temporal.gaps import Gaps, gap_ends, has_met_gap, with_times
from surglake.timeline import UNLABELLED, Output, Timeline, join_outputs
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.footage import FOOTAGE, UNFAMILIAR
from surglake_schemas.outputs import REMAINING

_WHOLE_VIDEO_BYTES = 16 * 2**20


@dataclass
class RecognizerState:
    """All that a model remembers of one stream. Its size does not grow with the stream."""

    tensors: dict[str, Tensor]

    def to_bytes(self) -> bytes:
        # The same bytes as torch's writer gives, without its search for shared storage at every sample.
        return safetensors.numpy.save({k: v.contiguous().numpy(force=True) for k, v in self.tensors.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> "RecognizerState":
        return cls(safetensors.torch.load(data))


class Recognizer:
    """It holds no state, so one serves any number of streams. It is small enough to stay on the CPU."""

    def __init__(self, bundle: Bundle) -> None:
        self.manifest = bundle.manifest
        self.network = with_weights_of(bundle, build_network(self.manifest))
        self._judge: FootageJudge | SignalOnly = self.network.judge or SignalOnly()
        self._reads_gaps = isinstance(self.network.context, Gaps)
        self._penalties = Penalties(
            self.network.switch_costs.numpy()[None], self.network.return_tolls.numpy()[None]
        )

    @torch.no_grad()
    def run(
        self, encodings: Iterable[Encoding], times_s: np.ndarray | None = None, seen: np.ndarray | None = None
    ) -> Timeline:
        """A whole video, given in consecutive pieces. Times default to the model's grid.

        A sample that shows no surgery, or that the caller knows was not `seen`, never reaches the network.
        It has no probabilities, and holds the phase.
        """
        outputs, flags, fps = [], [], self.manifest.sampling.fps

        def vectors() -> Iterator[Tensor]:
            first, judged = 0, self._judge.initial_state()
            for encoding in encodings:
                x, stop = self._checked(encoding.vectors), first + len(encoding)
                at_s = np.arange(first, stop) / fps if times_s is None else times_s[first:stop]
                has_signal = self._has_signal(encoding, None if seen is None else seen[first:stop])
                footage, judged = self._judge(x, has_signal, judged)
                outputs.append((len(encoding), self._outputs(encoding, footage)))
                flags.append(footage.numpy() <= UNFAMILIAR)
                yield self._input(x, torch.tensor(at_s))[flags[-1]]
                first = stop

        of_seen, is_seen = self._logits(vectors()), np.concatenate(flags)
        if times_s is None:
            times_s = np.arange(len(is_seen)) / fps
        logits = torch.full((len(is_seen), len(self.manifest.phases)), torch.nan)
        logits[torch.from_numpy(is_seen)] = of_seen
        gaps = gap_ends(times_s[is_seen]) if self._reads_gaps else []
        later = dict.fromkeys(gaps, self._penalties.after_a_gap(fps))
        decided = decode(of_seen.numpy(), self._penalties, self.manifest.offline, later)[0]
        phase_ids = np.append(UNLABELLED, decided)[is_seen.cumsum()]
        joined = join_outputs(outputs)
        if remaining := self.network.remaining:
            estimates_s = remaining(torch.tensor(decided), torch.tensor(times_s[is_seen])).numpy()
            joined |= _remaining(np.insert(estimates_s, 0, np.nan, axis=0)[is_seen.cumsum()])
        return self._timeline(times_s, logits, phase_ids, joined)

    def start(self) -> RecognizerState:
        if self.manifest.offline:
            raise UsageError(
                f"{self.manifest.id} looks at later frames, so it cannot stream: train an online one"
            )
        held = DecoderState.start(1, len(self.manifest.phases))._asdict()
        memory = self.network.initial_state() | self._judge.initial_state()
        memory |= self.network.remaining.initial_state() if self.network.remaining else {}
        return RecognizerState(memory | {k: torch.tensor(v[0]) for k, v in held.items()})

    @torch.no_grad()
    def step(
        self,
        states: Sequence[RecognizerState],
        encoding: Encoding,
        times_s: np.ndarray,
        seen: np.ndarray | None = None,
    ) -> Timeline:
        """The next sample of B different streams, in constant time: a row for each. Updates `states`."""
        logits, footage, after = self.advance(
            self._checked(encoding.vectors),
            torch.tensor(times_s, dtype=torch.float64),
            self._has_signal(encoding, seen),
            stack_states([state.tensors for state in states]),
        )
        for state, tensors in zip(states, split_states(after, len(states)), strict=True):
            state.tensors = tensors
        outputs = self._outputs(encoding, footage)
        if self.network.remaining:
            outputs = outputs | _remaining(after["remaining_s"].numpy())
        return self._timeline(times_s, logits, after["shown"].numpy(), outputs)

    def advance(
        self, vectors: Tensor, times_s: Tensor, has_signal: Tensor, before: State
    ) -> tuple[Tensor, Tensor, State]:
        """`step` on tensors, with no branch on their values, so that it can be exported.

        Gives (B, phases) logits, NaN where no surgery is seen; (B,) positions in `FOOTAGE`; and the new
        state, whose `shown` are the phase ids.
        """
        footage, judged = self._judge.step(vectors, has_signal, before)
        seen, memory = footage <= UNFAMILIAR, {k: v for k, v in before.items() if k not in judged}
        held = DecoderState(*(memory.pop(name) for name in DecoderState._fields))
        logits, after = self.network.step(self._input(vectors, times_s), memory)
        penalties = Penalties(self.network.switch_costs[None], self.network.return_tolls[None])
        if self._reads_gaps:
            eased = penalties.after_a_gap(self.manifest.sampling.fps).switches
            penalties = penalties._replace(switches=_where(has_met_gap(after), eased, penalties.switches))
        after = after | hold_step(logits, penalties, held, torch)._asdict()
        if self.network.remaining:
            after |= self.network.remaining.step(after["shown"], times_s, memory)
        after = {k: _where(seen, v, before[k]) for k, v in after.items()}
        return _where(seen, logits, torch.nan), footage, after | judged

    def _has_signal(self, encoding: Encoding, seen: np.ndarray | None) -> Tensor:
        has_signal = np.ones(len(encoding), bool) if seen is None else seen
        if self.network.judge and encoding.has_signal is not None:
            has_signal = has_signal & encoding.has_signal
        return torch.tensor(has_signal)

    def _outputs(self, encoding: Encoding, footage: Tensor) -> dict[str, Output]:
        if not self.network.judge:
            return encoding.outputs
        outputs = encoding.outputs | {"footage": Output(footage.numpy(), FOOTAGE)}
        if tools := outputs.get("tools"):  # A spotter finds them in anything, but none is in use.
            outputs["tools"] = Output(tools.values * (footage.numpy() <= UNFAMILIAR)[:, None], tools.names)
        return outputs

    def _timeline(
        self, times_s: np.ndarray, logits: Tensor, phase_ids: np.ndarray, outputs: dict[str, Output]
    ) -> Timeline:
        """Every answer, for a whole video or for streams, is put together here."""
        manifest = self.manifest
        return Timeline(
            manifest.id,
            manifest.phases,
            manifest.sampling.fps,
            times_s,
            logits.softmax(dim=1).numpy(),
            phase_ids,
            manifest.offline,
            outputs=outputs,
        )

    @torch.no_grad()
    def logits_of(self, vectors: np.ndarray, times_s: np.ndarray) -> Tensor:
        """(T, phases) for a video's samples of surgery, with no judge and no decoder."""
        return self._logits(iter([self._input(self._checked(vectors), torch.tensor(times_s))]))

    def _logits(self, pieces: Iterator[Tensor]) -> Tensor:
        """A video at once is fastest. One too long to hold goes a sample at a time, as a stream does."""
        kept, size = [], 0
        for piece in pieces:
            kept.append(piece)
            if size > _WHOLE_VIDEO_BYTES and not self.manifest.offline:
                state, rows = stack_states([self.network.initial_state()]), []
                for vector in (row for piece in chain(kept, pieces) for row in piece):
                    stepped, state = self.network.step(vector[None], state)
                    rows.append(stepped[0].tolist())
                return torch.tensor(rows)
            size += piece.nbytes
        if not len(vectors := torch.cat(kept)):
            return torch.empty(0, len(self.manifest.phases))
        logits: Tensor = self.network(vectors)[-1]
        return logits

    def _input(self, vectors: Tensor, times_s: Tensor) -> Tensor:
        return with_times(vectors, times_s) if self._reads_gaps else vectors

    def _checked(self, inputs: np.ndarray) -> Tensor:
        width = self.manifest.network.get("width", inputs.shape[1])
        if inputs.shape[1] != width:
            raise SurglakeError(f"{self.manifest.id} reads {width} numbers per sample, not {inputs.shape[1]}")
        return torch.tensor(inputs, dtype=torch.float32)


def _remaining(estimates_s: np.ndarray) -> dict[str, Output]:
    return dict(zip(REMAINING, map(Output, estimates_s.T), strict=True))


def _where(streams: Tensor, chosen: Tensor, otherwise: Tensor | float) -> Tensor:
    """`torch.where` along the first axis."""
    return torch.where(streams.view(-1, *[1] * (chosen.dim() - 1)), chosen, otherwise)
