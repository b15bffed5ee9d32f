import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from surglake.models.protocols import split_states, stack_states
from surglake.models.temporal.lstm import Recurrent
from surglake.models.temporal.tcn import Tcn

NETWORKS = {
    "tcn": lambda: Tcn(5, 3, stages=2, layers=4, maps=8),
    "lstm": lambda: Recurrent(5, 3, "lstm", hidden=8, layers=2, dropout=0.5),
    "gru": lambda: Recurrent(5, 3, "gru", hidden=8, layers=1, dropout=0.5),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_tecno_has_the_papers_size():
    assert sum(parameter.numel() for parameter in Tcn(2048, 7).parameters()) == 132_846


def test_tcn_equals_causal_conv1d():
    tcn, x = Tcn(5, 3, layers=5, maps=8).eval(), torch.randn(90, 5)
    signal, expected = x.T[None], []
    for stage in tcn.stages:
        signal = F.conv1d(signal, stage.enter.weight[..., None], stage.enter.bias)
        for layer, (dilated, mixing) in enumerate(zip(stage.dilated, stage.mixing, strict=True)):
            kernel = dilated.weight.view(8, 3, 8).transpose(1, 2)
            hidden = F.conv1d(
                F.pad(signal, (2 * 2**layer, 0)), kernel, dilated.bias, dilation=2**layer
            ).relu()
            signal = signal + F.conv1d(hidden, mixing.weight[..., None], mixing.bias)
        expected.append(F.conv1d(signal, stage.leave.weight[..., None], stage.leave.bias))
        signal = expected[-1].softmax(dim=1)
    torch.testing.assert_close(tcn(x), torch.cat(expected).transpose(1, 2))


def test_one_stage_sees_as_far_as_the_paper_says():
    x = torch.randn(100, 5, requires_grad=True)
    Tcn(5, 3, stages=1, layers=4).eval()(x)[0, -1].sum().backward()
    assert (x.grad != 0).any(dim=1).sum() == 2**5 - 1


@pytest.mark.parametrize("kind", NETWORKS)
@given(cut=st.integers(1, 79), seed=st.integers(0, 99))
def test_later_frames_never_change_an_earlier_output(kind, cut, seed):
    torch.manual_seed(seed)
    network, x = NETWORKS[kind]().eval(), torch.randn(80, 5)
    changed = torch.cat([x[:cut], 100 * torch.randn(80 - cut, 5)])
    assert torch.equal(network(x)[:, :cut], network(changed)[:, :cut])
    assert not torch.equal(network(x)[:, cut], network(changed)[:, cut])


@pytest.mark.parametrize("kind", NETWORKS)
@torch.no_grad()
def test_batched_steps_equal_the_whole_video(kind):
    network, videos = NETWORKS[kind]().eval(), torch.randn(3, 100, 5)
    states, outputs = [network.initial_state() for _ in videos], [[] for _ in videos]
    for _ in range(130):  # Streams join each batch at random, so their rings are out of step.
        live = [n for n in range(3) if len(outputs[n]) < 100 and torch.rand(()) < 0.9]
        if live:
            x = torch.stack([videos[n, len(outputs[n])] for n in live])
            logits, after = network.step(x, stack_states([states[n] for n in live]))
            for n, row, state in zip(live, logits, split_states(after, len(live)), strict=True):
                outputs[n].append(row)
                states[n] = state
    for video, rows in zip(videos, outputs, strict=True):
        torch.testing.assert_close(torch.stack(rows), network(video)[-1], atol=1e-5, rtol=0)


def test_an_offline_tcn_looks_ahead():
    x = torch.randn(40, 5, requires_grad=True)
    Tcn(5, 3, layers=3, offline=True).eval()(x)[-1, 20].sum().backward()
    assert x.grad[21:].any()
