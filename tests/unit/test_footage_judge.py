"""The footage judge, on synthetic vectors whose kind is known."""

import numpy as np
import pytest
import torch

from surglake.models.footage import FootageJudge
from surglake.training.footage import Examples, fit_judge
from surglake_schemas.footage import NO_SIGNAL, OUT_OF_BODY, SURGERY, UNFAMILIAR

WIDTH = 48
BASIS = torch.linalg.qr(torch.randn(WIDTH, WIDTH, generator=torch.Generator().manual_seed(0))).Q


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(1)


def surgery(count=200):
    """It varies along four directions, and each patient lies a little apart."""
    noise = 0.02 * torch.randn(count, WIDTH) + 0.005 * torch.randn(WIDTH)
    return BASIS[0] + 0.15 * torch.randn(count, 4) @ BASIS[1:5] + noise


def another_procedure(count=100):
    return surgery(count) + 0.15 * BASIS[9]


def fitted(videos, marked=lambda: torch.zeros(0, WIDTH), is_new_to_encoder=True):
    judge = FootageJudge(range(WIDTH), fps=1)
    unit = judge.directions
    fit_judge(
        judge, [Examples(unit(x), unit(marked()), str(n), is_new_to_encoder) for n, x in enumerate(videos)]
    )
    return judge


def verdicts(judge, x):
    return judge(x, torch.ones(len(x), dtype=torch.bool), judge.initial_state())[0]


@pytest.mark.parametrize("videos", [1, 2, 7])
def test_a_new_surgery_passes_and_unrelated_footage_does_not(videos):
    judge = fitted([surgery() for _ in range(videos)])
    assert (verdicts(judge, surgery(1000)) == SURGERY).float().mean() > 0.99
    assert (verdicts(judge, torch.randn(500, WIDTH)) == OUT_OF_BODY).all()


def test_strange_footage_is_unfamiliar_only_if_it_lasts():
    judge = fitted([surgery() for _ in range(5)])
    assert (verdicts(judge, another_procedure()) == UNFAMILIAR).float().mean() > 0.9
    glimpse = torch.cat([surgery(50), another_procedure(15), surgery(50)])
    assert (verdicts(judge, glimpse)[5:] != UNFAMILIAR).all()


def test_the_distance_is_that_of_mahalanobis():
    videos = [surgery() for _ in range(3)]
    judge = fitted(videos)
    known, asked = (judge.directions(x) for x in (torch.cat(videos), torch.randn(20, WIDTH)))
    covariance = np.cov(known.numpy().T, bias=True)
    granted = 0.3 * covariance.diagonal().mean()
    offsets = (asked - known.mean(0)).numpy()
    expected = granted * (offsets * np.linalg.solve(covariance + granted * np.eye(WIDTH), offsets.T).T).sum(1)
    np.testing.assert_allclose(judge.measure(asked)[0], expected, rtol=1e-3)


def test_steps_equal_the_whole_video():
    judge = fitted([surgery() for _ in range(5)])
    x = torch.cat(
        [torch.randn(5, WIDTH), surgery(70), another_procedure(90), torch.randn(9, WIDTH), surgery(60)]
    )
    has_signal = torch.rand(len(x)) > 0.1
    state, stepped = {name: value[None] for name, value in judge.initial_state().items()}, []
    for row, signal in zip(x.split(1), has_signal.split(1), strict=True):
        verdict, state = judge.step(row, signal, state)
        stepped += verdict.tolist()
    state, in_pieces = judge.initial_state(), []
    for piece, signals in zip(x.split(37), has_signal.split(37), strict=True):
        found, state = judge(piece, signals, state)
        in_pieces += found.tolist()
    assert stepped == in_pieces == judge(x, has_signal, judge.initial_state())[0].tolist()
    assert set(stepped) == {SURGERY, UNFAMILIAR, OUT_OF_BODY, NO_SIGNAL}


def test_labels_teach_it_out_of_body_footage_that_is_close_to_surgery():
    def drapes(count=30):
        return surgery(count) + 0.14 * BASIS[20]

    videos = [surgery() for _ in range(5)]
    assert (verdicts(fitted(videos), drapes(300)) == OUT_OF_BODY).float().mean() < 0.3
    taught = fitted(videos, drapes)
    assert (verdicts(taught, drapes(300)) == OUT_OF_BODY).float().mean() > 0.95
    assert (verdicts(taught, surgery(1000)) == SURGERY).float().mean() > 0.99


def test_weak_evidence_makes_it_cautious():
    videos = [surgery() for _ in range(5)]
    assert fitted(videos, is_new_to_encoder=False).strange_from > fitted(videos).strange_from
    assert (verdicts(fitted([surgery(10)]), torch.randn(50, WIDTH)) == SURGERY).all()
    still = surgery(1).expand(100, -1)
    assert (verdicts(fitted([still, still]), still) == SURGERY).all()


def test_it_keeps_far_fewer_directions_than_it_saw_samples():
    assert fitted([surgery(24), surgery(24)]).axes.any(dim=0).sum() == 6
