"""Every built-in kind keeps the rules, and a network that breaks one is told which."""

from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from surglake.kinds import Kind, KindError, TemporalSettings
from surglake.kinds.conformance import check_kind
from surglake.kinds.registry import BUILT_IN
from tests.plug_ins import SMALL_ENCODER, SmallEncoder


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *((kind, {}) for kind in BUILT_IN),
        ("tcn", {"offline": True}),
        ("lstm", {"cell": "gru", "layers": 2}),
        ("gcn", {"window": 1}),
        ("segmenter", {"architecture": "dino"}),
        ("segmenter", {"architecture": "ocrnet"}),
    ],
)
def test_built_in_kinds_conform(kind, settings):
    check_kind(kind, preset="tiny", **settings)


@pytest.mark.acceptance
@pytest.mark.parametrize(
    ("kind", "preset"),
    [*((kind, "default") for kind in BUILT_IN), ("tcn", "tecno"), ("backbone", "tecno"), ("gcn", "dsg")],
)
def test_built_in_kinds_conform_at_full_size(kind, preset):
    check_kind(kind, preset=preset)


class Mean(nn.Module):
    """Sound: it reads the mean of the samples so far. Each class below breaks one rule."""

    def __init__(self, settings, width, phase_count):
        super().__init__()
        self.width, self.head = width, nn.Linear(width, phase_count)

    def forward(self, x):
        return self.head(x.cumsum(0) / torch.arange(1, len(x) + 1)[:, None])[None]

    def initial_state(self):
        return {"sum": torch.zeros(self.width), "count": torch.zeros(1)}

    def step(self, x, state):
        after = {"sum": state["sum"] + x, "count": state["count"] + 1}
        return self.head(after["sum"] / after["count"]), after


class Stateless(Mean):
    def forward(self, x):
        return self.head(x)[None]

    def initial_state(self):
        return {}

    def step(self, x, state):
        return self.head(x), {}


class LooksOneAhead(Mean):
    def forward(self, x):
        return super().forward(x + 0.1 * F.pad(x[1:], (0, 0, 0, 1)))


class KnowsTheLength(Mean):
    def forward(self, x):
        return super().forward(x) + torch.arange(len(x))[:, None] / len(x)


class LeaksOnceTrained(Mean):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.gate = nn.Parameter(torch.zeros(self.width))

    def forward(self, x):
        return super().forward(x + self.gate * x.mean(0))


class Forgets(Mean):
    def step(self, x, state):
        return super().step(x, state)[0], state


class SharesAClock(Mean):
    def step(self, x, state):
        return super().step(x, {**state, "count": state["count"][:1].expand(len(x), 1)})


class RemembersInItself(Mean):
    total = 0

    def step(self, x, state):
        self.total = self.total + x
        return super().step(self.total - state["sum"], state)


class WrongOnceFull(Mean):
    def initial_state(self):
        return {**super().initial_state(), "ring": torch.zeros(100)}

    def step(self, x, state):
        logits, after = super().step(x, state)
        return logits * (state["count"] < 100), {**state, **after}


class ChangesItsState(Mean):
    def step(self, x, state):
        logits, after = super().step(x, state)
        state["sum"] += x
        return logits, after


class ReturnsNoState(Mean):
    def step(self, x, state):
        return super().step(x, state)[0]


class Grows(Mean):
    def initial_state(self):
        return {**super().initial_state(), "all": torch.zeros(0)}

    def step(self, x, state):
        logits, after = super().step(x, state)
        return logits, {**after, "all": torch.cat([state["all"], x], dim=1)}


class CountsInPython(Mean):
    def initial_state(self):
        return {**super().initial_state(), "count": 0}


class HasNoStages(Mean):
    def forward(self, x):
        return super().forward(x)[0]


class AlwaysDropsOut(Mean):
    def forward(self, x):
        return super().forward(F.dropout(x))


class HasUnsavedWeights(Mean):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.offset = torch.randn(self.width)

    def forward(self, x):
        return super().forward(x + self.offset)


class CannotStep(Mean):
    step = None


def temporal(network):
    return Kind(task="temporal", settings=TemporalSettings, build=network)


@pytest.mark.parametrize("kind", [temporal(Mean), temporal(Stateless), SMALL_ENCODER])
def test_a_sound_kind_passes_and_draws_none_of_the_callers_random_numbers(kind):
    before = torch.get_rng_state()
    check_kind(kind)
    assert torch.get_rng_state().equal(before)


@pytest.mark.parametrize(
    ("network", "rule"),
    [
        (LooksOneAhead, "not causal"),
        (KnowsTheLength, "not causal"),
        (LeaksOnceTrained, "not causal"),
        (Forgets, "differs from `forward` at sample 1"),
        (SharesAClock, "two streams of different ages"),
        (RemembersInItself, "must be in the state"),
        (WrongOnceFull, "differs from `forward` at sample 100"),
        (ChangesItsState, "changes its arguments"),
        (ReturnsNoState, "must return the logits and the new state"),
        (Grows, "names, shapes and types"),
        (CountsInPython, "a dict of tensors"),
        (HasNoStages, r"must return \(stages, 64, 5\)"),
        (AlwaysDropsOut, "two answers for one input"),
        (HasUnsavedWeights, "once saved and loaded"),
        (CannotStep, "`step` raises TypeError"),
        (lambda settings: None, "`build` raises TypeError"),
    ],
)
def test_a_broken_temporal_network_is_told_its_fault(network, rule):
    with pytest.raises(KindError, match=rule):
        check_kind(temporal(network))


def test_an_offline_network_may_look_ahead():
    check_kind(temporal(LooksOneAhead), offline=True)


class MixesFrames(SmallEncoder):
    def forward(self, images):
        return super().forward(images - images.mean(0))


class MisstatesItsWidth(SmallEncoder):
    feature_width = 31


class HasNoNormalisation(SmallEncoder):
    pixel_mean = None


class ReachesIntoItsConvolution(SmallEncoder):
    def forward(self, images):
        return super().forward(images) * self[0].weight.mean()


@pytest.mark.parametrize(
    ("encoder", "rule"),
    [
        (MixesFrames, "other frames of its batch"),
        (MisstatesItsWidth, r"\(frames, 31\)"),
        (HasNoNormalisation, "pixel_mean"),
        pytest.param(
            ReachesIntoItsConvolution,
            "fast form",
            marks=pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="Needs oneDNN"),
        ),
    ],
)
def test_a_broken_encoder_is_told_its_fault(encoder, rule):
    with pytest.raises(KindError, match=rule):
        check_kind(replace(SMALL_ENCODER, build=encoder), preset="tiny")
