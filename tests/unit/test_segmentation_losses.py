import numpy as np
import pytest
import torch
from sklearn.metrics import jaccard_score

from surglake.models.segmenters.lovasz import lovasz_softmax
from surglake.training.data.repeat_factors import draw_repeats, repeat_factors


def random_case(seed):
    torch.manual_seed(seed)
    masks = torch.randint(0, 3, (2, 4, 5), dtype=torch.uint8)
    return torch.randn(2, 4, 4, 5, requires_grad=True), masks.masked_fill(torch.rand(2, 4, 5) < 0.2, 255)


@pytest.mark.parametrize("seed", range(3))
def test_lovasz_of_certain_predictions_is_one_minus_iou(seed):
    logits, masks = random_case(seed)
    truth, predicted = masks[masks != 255], logits.argmax(1)[masks != 255]
    expected = 1 - jaccard_score(truth, predicted, labels=truth.unique(), average="macro")
    assert lovasz_softmax(logits * 1e5, masks).item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_lovasz_is_the_integral_of_the_jaccard_loss_over_error_thresholds(seed):
    logits, masks = random_case(seed)
    losses = []
    for class_id in range(3):
        member = masks[masks != 255] == class_id
        errors = (member.float() - logits.softmax(1)[:, class_id][masks != 255]).abs()
        levels = errors.sort().values
        heights = [(errors >= level).sum() / (member | (errors >= level)).sum() for level in levels]
        losses.append(levels.diff(prepend=torch.zeros(1)) @ torch.stack(heights))
    results = [
        (loss, *torch.autograd.grad(loss, logits))
        for loss in (lovasz_softmax(logits, masks), sum(losses) / 3)
    ]
    torch.testing.assert_close(*results)


def test_lovasz_of_a_wholly_ignored_batch_is_zero():
    logits, masks = random_case(0)
    loss = lovasz_softmax(logits, torch.full_like(masks, 255))
    loss.backward()
    assert loss == 0 and not logits.grad.any()


def test_rare_classes_are_repeated_by_the_published_factor():
    present = np.zeros((100, 4), bool)
    present[:99, 0], present[:10, 1], present[0, 2] = True, True, True
    factors = repeat_factors(present, 0.15)
    np.testing.assert_allclose(factors[[0, 5, 50, 99]], [15**0.5, 1.5**0.5, 1, 1])
    rng = np.random.default_rng(0)
    draws = np.array([draw_repeats(factors, rng) for _ in range(500)])
    assert set(draws.sum(1)) == {round(factors.sum())}
    np.testing.assert_allclose(draws.mean(0), factors, atol=0.06)
