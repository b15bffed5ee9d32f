import time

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
    threads = list(mapping.job_map(lambda _: torch.get_num_threads(), range(30), "", uses_torch=True))
    assert threads == [max(1, cores // mapping.THREADS)] * 30
    assert not sent_to_ray and torch.get_num_threads() == cores


def test_a_long_job_moves_to_ray_with_no_item_lost_or_doubled(sent_to_ray, monkeypatch):
    monkeypatch.setattr(mapping, "SHORT_JOB_S", 0.001)
    assert sorted(mapping.job_map(lambda n: time.sleep(0.001) or n, range(200), "")) == list(range(200))
    assert 100 < len(sent_to_ray) < 200


def test_a_ray_at_hand_gets_everything(sent_to_ray, monkeypatch):
    monkeypatch.setattr(mapping, "is_at_hand", lambda: True)
    assert list(mapping.job_map(abs, [-1, -2], "")) == [1, 2] and sent_to_ray == [-1, -2]
