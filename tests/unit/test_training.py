import shutil
from threading import Barrier

import numpy as np
import pyarrow as pa
import pytest
import torch
from sklearn.metrics import log_loss

from surglake.devices import usable_gpus
from surglake.kinds.tcn import TcnSettings
from surglake.lake import Lake
from surglake.lake.parquet import RowGroups
from surglake.storage import Location
from surglake.training.data.streaming import in_batches, stream_batches, stream_frames
from surglake.training.loop import fit
from surglake.training.losses import class_weights, phase_loss
from surglake.training.plan import Request, make_plan
from surglake.training.worker_group import WorkerGroup
from surglake_jobs.train import train
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.settings.base import TrainingSettings, read_overrides, resolve

CPU = torch.device("cpu")


def plan(lake, kind, **overrides):
    return make_plan(lake, Request(kind, "phantom", "new", "tiny", overrides))


def task_of(planned, device=CPU):
    torch.manual_seed(0)
    return planned.make_task(WorkerGroup(device))


def test_median_frequency_weights():
    targets = [np.array([0] * 8 + [1] * 2), np.array([2] * 4 + [-1] * 50)]
    assert class_weights(targets, 4, 1).tolist() == [0.5, 2, 1, 1]


def test_phase_loss_is_weighted_cross_entropy_over_labelled_samples():
    torch.manual_seed(0)
    logits, targets, weights = torch.randn(50, 3), torch.randint(-1, 3, (50,)), torch.tensor([0.5, 1, 3])
    known = targets >= 0
    expected = log_loss(
        targets[known],
        logits[known].double().softmax(1),
        sample_weight=weights[targets[known]].numpy(),
        normalize=False,
    )
    assert phase_loss(logits, targets, weights).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("workers", [1, 3])
def test_an_epoch_streams_every_wanted_frame_once_and_mixes_videos(phantom_lake, workers):
    videos = list(phantom_lake.frames("phantom").values())
    wanted = [np.random.default_rng(n).random(len(video)) < 0.7 for n, video in enumerate(videos)]
    groups = [WorkerGroup(CPU, rank, workers) for rank in range(workers)]
    frames = [
        frame for group in groups for frame in stream_frames(videos, wanted, group, np.random.default_rng(0))
    ]

    jpegs = [video.read()["jpeg"].to_pylist() for video in videos]
    assert sorted(frames) == [
        (n, row, jpegs[n][row]) for n, mask in enumerate(wanted) for row in np.flatnonzero(mask)
    ]
    assert len({frame.video for frame in frames[:16]}) >= 3


@pytest.mark.parametrize(("workers", "batch_size"), [(1, 16), (2, 7), (3, 40), (8, 4), (5, 1000)])
def test_every_worker_has_a_part_of_every_batch_and_no_frame_is_lost(phantom_lake, workers, batch_size):
    videos = list(phantom_lake.frames("phantom").values())
    wanted = [np.arange(len(video)) % 5 == n for n, video in enumerate(videos)]
    epochs = [
        list(
            stream_batches(
                videos, wanted, WorkerGroup(CPU, rank, workers), np.random.default_rng(0), batch_size
            )
        )
        for rank in range(workers)
    ]
    steps = [list(map(len, parts)) for parts in zip(*epochs, strict=True)]
    assert all(0 < min(parts) >= max(parts) - 1 for parts in steps)
    assert {sum(parts) for parts in steps[:-1]} <= {max(batch_size, workers)}
    assert sorted(frame[:2] for epoch in epochs for batch in epoch for frame in batch) == [
        (n, row) for n, mask in enumerate(wanted) for row in np.flatnonzero(mask)
    ]


def test_row_groups_are_read_many_at_once(phantom_lake, monkeypatch):
    videos, together = list(phantom_lake.frames("phantom").values()), Barrier(8, timeout=60)
    monkeypatch.setattr(RowGroups, "read", lambda *_: pa.table({"jpeg": [together.wait()] * 8}))
    wanted = [np.arange(len(video)) < (32 if n < 2 else 0) for n, video in enumerate(videos)]
    assert len(list(stream_frames(videos, wanted, WorkerGroup(CPU), None))) == 64


def test_no_batch_is_a_single_frame():
    assert [len(batch) for batch in in_batches(range(9), 4)] == [4, 5]


@pytest.mark.parametrize(("kind", "more"), [("tcn", {}), ("backbone", {"size_px": 32})])
def test_a_resumed_run_equals_an_unbroken_one(phantom_lake, tmp_path, kind, more):
    planned, checkpoint = plan(phantom_lake, kind, epochs=3, **more), Location.of(tmp_path / "checkpoint")
    whole = fit(task_of(planned), planned.settings, WorkerGroup(CPU))

    def crash(progress):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(task_of(planned), planned.settings, WorkerGroup(CPU), checkpoint, on_epoch=crash)
    epochs_run = []
    resumed = fit(
        task_of(planned), planned.settings, WorkerGroup(CPU), checkpoint, on_epoch=epochs_run.append
    )

    assert len(epochs_run) == 2
    assert resumed.history == whole.history
    torch.testing.assert_close(resumed.best_weights, whole.best_weights)


class Scripted:
    dtype, steps_per_epoch = torch.float32, 1

    def __init__(self, scores):
        self.model, self.script = torch.nn.Linear(1, 1, bias=False), iter(scores)
        torch.nn.init.zeros_(self.model.weight)

    def optimizer(self):
        return torch.optim.SGD(self.model.parameters(), lr=1)

    def batches(self, random):
        return [0]

    def loss(self, batch):
        return -self.model.weight.sum(), 1  # The weight counts the steps taken.

    def validate(self):
        return torch.zeros(1)

    def scores(self, counts):
        return {"accuracy": next(self.script)}


def test_the_best_epoch_is_kept_and_patience_stops_the_run():
    task = Scripted([0.1, 0.7, 0.5, 0.6, 0.9])
    progress = fit(task, TrainingSettings(epochs=5, patience=2), WorkerGroup(CPU))
    assert (len(progress.history), progress.best_epoch, task.model.weight.item()) == (4, 2, 2)


def test_a_frozen_backbone_learns_only_its_heads(phantom_lake):
    planned = plan(phantom_lake, "backbone", frozen=True, epochs=1, size_px=32)
    task = task_of(planned)
    before = {name: value.clone() for name, value in task.model.state_dict().items()}
    after = fit(task, planned.settings, WorkerGroup(CPU)).best_weights
    assert {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])} == {
        "phase_head"
    }


def test_the_test_split_is_not_in_a_plan(phantom_lake):
    hashes = plan(phantom_lake, "tcn").manifest.content_hashes
    assert hashes == sorted(v.content_hash for v in phantom_lake.videos("phantom") if v.split != "test")


@pytest.mark.skipif(not usable_gpus(), reason="needs CUDA")
@pytest.mark.parametrize("kind", ["backbone", "tcn", "lstm"])
def test_training_on_cuda_lowers_the_loss(phantom_lake, kind):
    planned, device = plan(phantom_lake, kind, epochs=4), torch.device("cuda", usable_gpus()[0])
    history = fit(task_of(planned, device), planned.settings, WorkerGroup(device)).history
    assert history[-1]["train_loss"] < history[0]["train_loss"]


def test_missing_inputs_are_named_before_training(phantom_lake):
    with pytest.raises(SurglakeError, match="tool_labels"):
        plan(phantom_lake, "tcn", input="tools")
    with pytest.raises(UsageError, match="neither a timm model"):
        plan(phantom_lake, "backbone", architecture="resnet5O")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_settings_are_layered_whatever_the_encoding(tmp_path, encoding):
    (tmp_path / "s.toml").write_text(
        "# réglages\r\nlayers = 5\r\nmaps = 7\r\n", encoding=encoding, newline=""
    )
    overrides = read_overrides(tmp_path / "s.toml", ["maps=9", "patience=none"])
    settings = resolve(TcnSettings, {"layers": 2, "stages": 3, "patience": 4}, overrides)
    assert (settings.stages, settings.layers, settings.maps, settings.patience) == (3, 5, 9, None)


@pytest.mark.parametrize(
    ("pair", "message"), [("layer=3", "not a setting"), ("dropout=2", "dropout = '2'"), ("x", "key=value")]
)
def test_a_bad_setting_is_named(pair, message):
    with pytest.raises(UsageError, match=message):
        resolve(TcnSettings, read_overrides(None, [pair]))


def test_a_part_is_shared_only_under_a_new_name_with_the_same_settings(phantom_lake, tmp_path):
    lake = Lake(shutil.copytree(phantom_lake.root.path, tmp_path / "lake"))

    def backbone(name, size_px, part_of="whole"):
        request = Request("backbone", "phantom", name, "tiny", {"epochs": 0, "size_px": size_px})
        return train(lake, request, part_of=part_of).id

    assert [backbone("a", 32), backbone("b", 32), backbone("c", 64)] == ["a@1", "a@1", "c@1"]
    assert [backbone("c", 32), backbone("d", 32, part_of=None)] == ["c@2", "d@1"]
