import pytest
import torch

from surglake_jobs import mapping


@pytest.fixture
def sent_to_ray(monkeypatch):
    sent = []

    def ray_map(function, items, *_):
        sent.extend(items)
        return map(function, items)

    monkeypatch.setattr(mapping, "ray_map", ray_map)
    monkeypatch.setattr(mapping, "is_at_hand", lambda: False)
    return sent


def test_a_short_job_starts_no_ray_and_gives_torch_its_threads_back(sent_to_ray):
    cores = torch.get_num_threads()
    threads = mapping.job_map(lambda _: torch.get_num_threads(), range(30), "", True, cost_of=lambda _: 1)
    assert list(threads) == [max(1, cores // mapping.THREADS)] * 30
    assert not sent_to_ray and torch.get_num_threads() == cores


@pytest.mark.parametrize(("share", "sent"), [(0.99, 0), (1.01, 200)])
def test_a_job_goes_to_ray_whole_or_not_at_all(sent_to_ray, share, sent):
    cost_s = share * mapping.SHORT_JOB_S * mapping.THREADS / 200
    assert sorted(mapping.job_map(abs, range(200), "", cost_of=lambda _: cost_s)) == list(range(200))
    assert len(sent_to_ray) == sent


def test_a_ray_at_hand_gets_everything(sent_to_ray, monkeypatch):
    monkeypatch.setattr(mapping, "is_at_hand", lambda: True)
    assert list(mapping.job_map(abs, [-1, -2], "", cost_of=abs)) == [1, 2] and sent_to_ray == [-1, -2]
