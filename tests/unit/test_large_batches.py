"""`auto_batch` on a simulated card, and the batch norm that several cards share."""

import pytest
import torch

from surglake.kinds import find_kind
from surglake.kinds.backbone import BackboneSettings
from surglake.kinds.record import Situation
from surglake.kinds.segmenter import SegmenterSettings, build
from surglake.training import batch_sizing, data_parallel
from surglake.training.worker_group import WorkerGroup
from surglake_schemas.errors import SurglakeError

GB, CUDA = 2**30, torch.device("cuda", 0)


def sizing(monkeypatch, card_gb, workers=1, frames=100_000, others_fit=1000, device=CUDA):
    """For a network that takes 1 GB, and 0.1 GB for each frame."""
    model, peak = torch.nn.BatchNorm1d(3), [0]

    def trial_loss(count):
        peak[0] = GB + count * GB // 10
        if peak[0] > card_gb * GB:
            raise torch.OutOfMemoryError
        return model(torch.randn(count, 3)).sum()

    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda _: None)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda _: peak[0])
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: peak[0])
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (card_gb * GB - peak[0], card_gb * GB))
    monkeypatch.setattr(batch_sizing, "fast_dtype", lambda _: torch.float32)
    monkeypatch.setattr(WorkerGroup, "gather", lambda _, own: [own, others_fit])
    settings, group = BackboneSettings(auto_batch=True, learning_rate=1), WorkerGroup(device, 0, workers)
    found = batch_sizing.size_batch(settings, group, frames, model, trial_loss)
    assert model.weight.grad is None and not model.running_mean.any() and not model.num_batches_tracked
    return found


@pytest.mark.parametrize(("card_gb", "frames"), [(2, 4), (4, 16), (16, 64), (24, 128), (80, 128)])
def test_the_batch_fits_the_card(monkeypatch, card_gb, frames):
    assert sizing(monkeypatch, card_gb).frames == frames and 1 + frames / 10 < card_gb


def test_the_batch_grows_with_the_workers_and_the_rate_with_its_root(monkeypatch):
    assert sizing(monkeypatch, 16, workers=5) == (320, 2)
    assert sizing(monkeypatch, 80, workers=8, others_fit=16).frames == 128
    assert sizing(monkeypatch, 80, workers=8, frames=10_000).frames == 200
    assert sizing(monkeypatch, 0, workers=4, device=torch.device("cpu")) == (320, 2)


def test_a_card_with_no_room_is_named(monkeypatch):
    with pytest.raises(SurglakeError, match="no room to train on 2 frames"):
        sizing(monkeypatch, 1)


@pytest.mark.parametrize(("kind", "paper"), [("backbone", "tecno"), ("segmenter", "dsg")])
def test_only_the_default_recipe_for_a_gpu_chooses_its_batch(kind, paper):
    def is_auto(preset, has_gpu, **overrides):
        settings = find_kind(kind).choose_settings(preset, Situation(overrides, has_gpu))
        assert settings.auto_batch == ("auto_batch" in settings.model_dump())  # Older fingerprints hold.
        return settings.auto_batch

    assert is_auto("default", True)
    assert not (is_auto("default", False) or is_auto("default", True, batch_size=4) or is_auto(paper, True))


def test_cards_share_every_batch_norm_and_the_network_stays_the_same(monkeypatch):
    network = build(SegmenterSettings(encoder="mobilenetv3_small_050"), 3).eval()
    images, names = torch.randn(2, 3, 64, 64), list(network.state_dict())
    before, parameters = network(images).scores, list(map(id, network.parameters()))
    monkeypatch.setattr(data_parallel, "DistributedDataParallel", lambda *_, **__: None)
    data_parallel.distributed(network, None, WorkerGroup(CUDA, 0, 2))
    norms = [part for part in network.modules() if hasattr(part, "running_mean")]
    assert norms and all(isinstance(norm, torch.nn.SyncBatchNorm) for norm in norms)
    assert (list(network.state_dict()), list(map(id, network.parameters()))) == (names, parameters)
    assert torch.equal(network.eval()(images).scores, before)
