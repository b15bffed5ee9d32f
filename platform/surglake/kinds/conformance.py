"""Checking that a kind's network keeps the rules that training, scoring and serving rely on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from surglake.kinds.record import Kind, Situation
from surglake.kinds.registry import find_kind
from surglake.models.backbones import Backbone
from surglake.models.fast.preparing import for_inference
from surglake.models.protocols import State, split_states, stack_states
from surglake.models.runtime import dump_tensors, with_weights
from surglake_schemas.errors import KindError

_WIDTH, _PHASES, _CLASSES = 24, 5, 4
_LATE_START = 7
_FEWEST_SAMPLES, _MOST_SAMPLES = 64, 2048
_TOLERANCE = 1e-3
"""Of the largest output. Sums in another order differ by far less."""


def check_kind(
    kind: Kind[Any] | str, *, preset: str = "default", samples: int | None = None, **settings: Any
) -> None:
    """Raise `KindError`, which names the broken rule, unless this kind's network keeps to its protocol.

    It runs on the CPU with made-up weights and inputs, and leaves torch's random numbers as they were.

    Args:
        kind: A record, or the name of an installed kind.
        preset: The settings to start from.
        samples: The length of the made-up video. By default it is twice the longest axis of the state,
            from 64 to 2,048, so that a buffer fills up and starts to forget.
        **settings: Laid over the preset.
    """
    name, record = (f"The kind {kind!r}", find_kind(kind)) if isinstance(kind, str) else ("This kind", kind)
    check_network(record, record.choose_settings(preset, Situation(settings)), name, samples)


def check_network(kind: Kind[Any], settings: Any, name: str, samples: int | None = None) -> None:
    """As `check_kind`, for settings that have been chosen. `name` starts the message."""
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(0)
            _check(kind, settings, samples)
    except KindError as error:
        raise KindError(f"{name} breaks a rule: {error}") from error.__cause__


def _check(kind: Kind[Any], settings: Any, samples: int | None) -> None:
    match kind.task:
        case "temporal":
            network, reloaded = _built_and_reloaded(lambda: kind.build(settings, _WIDTH, _PHASES))
            offline = settings.offline
            _check_temporal(network, reloaded, lambda count: torch.randn(count, _WIDTH), samples, offline)
        case "graph":
            network, reloaded = _built_and_reloaded(lambda: kind.build(settings, _CLASSES, 0, _PHASES, 1))
            _check_temporal(network, reloaded, _graph_descriptors, samples, offline=False)
        case "encoder":
            _check_encoder(*_built_and_reloaded(lambda: kind.build(settings, False)), settings.size_px)
        case "segmenter":
            network, reloaded = _built_and_reloaded(lambda: kind.build(settings, _CLASSES, False))
            _check_frames(lambda x: network(x).scores, lambda x: reloaded(x).scores, size_px=64)


def _built_and_reloaded(build: Callable[[], Any]) -> tuple[Any, Any]:
    """A network, and another that has been given its weights as a bundle would."""
    with _running("`build`"):
        network, other = build(), build()
    _require(isinstance(network, torch.nn.Module), "`build` must return a torch.nn.Module")
    with _running("Saving and loading its weights"):
        # A branch that starts at zero would hide its faults until it has been trained.
        for parameter in network.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.01 if parameter.any() else 0.1)
        return network.eval(), with_weights(other, dump_tensors(network.state_dict()))


def _graph_descriptors(count: int) -> Tensor:
    present = (torch.rand(count, _CLASSES, 1) < 0.7).float()
    return torch.cat([present * present.mT, present * torch.rand(count, _CLASSES, 3)], dim=2).flatten(1)


def _check_temporal(
    network: Any, reloaded: Any, make_video: Callable[[int], Tensor], samples: int | None, offline: bool
) -> None:
    start = {} if offline else _initial_state(network)
    longest = max((size for value in start.values() for size in value.shape), default=0)
    samples = samples or min(max(2 * longest, _FEWEST_SAMPLES), _MOST_SAMPLES)
    video = make_video(samples)
    whole = _forward(network, video)
    _check_repeatable(whole, _forward(network, video), _forward(reloaded, video))
    if offline:
        return
    for cut in sorted({1, samples // 2, samples - 1} - {0}):
        other_ending = torch.cat([video[:cut], make_video(samples)[cut:]])
        _require(
            all(_agree(_forward(network, x)[:cut], whole[:cut]) for x in (video[:cut], other_ending)),
            f"It is not causal: the answers for the first {cut} of {samples} samples depend on later ones",
        )
    _check_steps([network, reloaded], start, [video, make_video(samples)])


def _initial_state(network: Any) -> State:
    with _running("`initial_state`"):
        state: State = network.initial_state()
    _require(_is_state(state), "`initial_state` must return a dict of tensors, by name")
    return state


def _forward(network: Any, video: Tensor) -> Tensor:
    with _running(f"`forward` on {len(video)} samples"):
        logits = network(video.clone())
    _require(
        _shape(logits)[1:] == (len(video), _PHASES),
        f"`forward` must return (stages, {len(video)}, {_PHASES}) logits here, not {_described(logits)}",
    )
    last: Tensor = logits[-1]
    return last


def _check_steps(networks: list[Any], start: State, videos: list[Tensor]) -> None:
    """As on a server: streams of different ages share a batch, and move between replicas as bytes."""
    expected = [_forward(networks[0], video) for video in videos]
    scale, count = expected[0].abs().max(), len(videos[0])
    saved = [dump_tensors(start)] * 2
    for turn in range(count):
        due = [(0, turn), (1, turn - _LATE_START)][: 1 + (turn >= _LATE_START)]
        x = torch.stack([videos[stream][at] for stream, at in due])
        state = stack_states([safetensors.torch.load(saved[stream]) for stream, _ in due])
        logits, after = _step(networks[turn % 2], x, state)
        for (stream, at), row, own in zip(due, logits, split_states(after, len(due)), strict=True):
            _require(
                _agree(row, expected[stream][at], scale),
                f"`step` differs from `forward` at sample {at}"
                + (", in a batch of two streams of different ages" if len(due) > 1 else "")
                + ". All that it remembers must be in the state that it returns, and each stream's own",
            )
            saved[stream] = dump_tensors(own)


def _step(network: Any, x: Tensor, state: State) -> tuple[Tensor, State]:
    given_x, given_state = x.clone(), {name: value.clone() for name, value in state.items()}
    with _running("`step`"):
        result = network.step(given_x, given_state)
    _require(
        isinstance(result, tuple) and len(result) == 2 and _is_state(result[1]),
        "`step` must return the logits and the new state, a dict of tensors",
    )
    logits, after = result
    _require(
        _shape(logits) == (len(x), _PHASES),
        f"`step` must return ({len(x)}, {_PHASES}) logits here, not {_described(logits)}",
    )
    _require(
        given_x.equal(x)
        and given_state.keys() == state.keys()
        and all(given_state[name].equal(value) for name, value in state.items()),
        "`step` changes its arguments: it must return a new dict of new tensors",
    )
    before, now = ({name: (v.shape, v.dtype) for name, v in each.items()} for each in (state, after))
    _require(before == now, f"`step` must keep the state's names, shapes and types: {before} became {now}")
    return logits, after


def _check_encoder(encoder: Any, reloaded: Any, size_px: int) -> None:
    with _running("Reading `feature_width`, `pixel_mean` and `pixel_std`"):
        backbone = Backbone(reloaded, phase_count=0, tool_count=0).eval()
    features = _check_frames(encoder, reloaded, size_px)
    _require(
        features.shape[1:] == (backbone.width,),
        f"`forward` must return (frames, {backbone.width}), its `feature_width`, not {_described(features)}",
    )
    with _running("Its fast form, with channels-last weights, packed convolutions and perhaps bfloat16,"):
        for_inference(backbone, size_px, torch.device("cpu"))(255 * torch.rand(2, 3, size_px, size_px))


def _check_frames(
    network: Callable[[Tensor], Tensor], reloaded: Callable[[Tensor], Tensor], size_px: int
) -> Tensor:
    images = torch.randn(2, 3, size_px, size_px).contiguous(memory_format=torch.channels_last)
    with _running("`forward` on channels-last frames"):
        together, again, loaded = (each(images.clone()) for each in (network, network, reloaded))
        alone = torch.cat([network(image) for image in images.clone().split(1)])
    _require(_shape(together)[:1] == (2,), f"`forward` must return a row a frame, not {_described(together)}")
    _check_repeatable(together, again, loaded)
    _require(_agree(alone, together), "A frame's answer depends on the other frames of its batch")
    return together


def _check_repeatable(first: Tensor, again: Tensor, reloaded: Tensor) -> None:
    _require(bool(first.isfinite().all()), "`forward` returns numbers that are not finite")
    _require(_agree(again, first), "`forward` gives two answers for one input, in evaluation mode")
    _require(
        _agree(reloaded, first),
        "It answers differently once saved and loaded: keep each tensor in a parameter or a buffer",
    )


def _agree(found: Tensor, expected: Tensor, scale: Tensor | None = None) -> bool:
    limit = _TOLERANCE * (expected.abs().max() if scale is None else scale)
    return found.shape == expected.shape and bool((found - expected).abs().max() <= limit)


def _is_state(state: object) -> bool:
    return isinstance(state, dict) and all(
        isinstance(name, str) and isinstance(value, Tensor) for name, value in state.items()
    )


def _shape(value: object) -> tuple[int, ...]:
    return tuple(value.shape) if isinstance(value, Tensor) else ()


def _described(value: object) -> str:
    return str(_shape(value)) if isinstance(value, Tensor) else f"a {type(value).__name__}"


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise KindError(rule)


@contextmanager
def _running(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise KindError(f"{what} raises {type(error).__name__}: {error}") from error
