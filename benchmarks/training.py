"""Training a backbone and a TCN, each beside plain eager fp32 PyTorch on the same cores."""

import io
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F
from torchvision.transforms import v2

from benchmarks import eager
from benchmarks.footage import write_footage
from benchmarks.measuring import measure, report
from surglake.heap import keep_freed_memory
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.models.pretrained import pretrained_file
from surglake.models.temporal.tcn import Tcn
from surglake.storage import Location
from surglake.training.loop import fit
from surglake.training.plan import Request, make_plan
from surglake.training.worker_group import WorkerGroup
from surglake_schemas.settings.ingest import IngestSettings

BATCH_SIZE = 16
STEPS = (2, 20)


def our_backbone_steps(lake, steps):
    """The time at the end of each."""
    settings = {"epochs": 1, "batch_size": BATCH_SIZE}
    plan, group = (
        make_plan(lake, Request("backbone", "videos", "tuned", "tecno", settings)),
        WorkerGroup(torch.device("cpu")),
    )
    task, ends = plan.make_task(group), []
    batches = task.batches
    task.batches = lambda random: islice(batches(random), steps)
    fit(task, plan.settings, group, on_step=lambda *_: ends.append(time.perf_counter()))
    return ends


def usual_backbone_steps(lake, steps):
    network = eager.resnet50(pretrained_file("timm/resnet50.tv_in1k", "hub"), nn.Linear(2048, 2)).train()
    jpegs = lake.frames("videos")["a"].read(["jpeg"])["jpeg"].to_pylist()
    transform = v2.Compose(
        [v2.Resize((224, 224)), v2.RandomAffine(15, (0.1, 0.1), (0.8, 1.2)), *eager.NORMALISE]
    )

    def collate(batch):
        return torch.stack([transform(Image.open(io.BytesIO(jpeg))) for jpeg in batch])

    optimizer, ends = torch.optim.Adam(network.parameters(), 5e-4), []
    for pixels in islice(
        torch.utils.data.DataLoader(jpegs, BATCH_SIZE, shuffle=True, collate_fn=collate), steps
    ):
        optimizer.zero_grad()
        F.cross_entropy(network(pixels), torch.arange(BATCH_SIZE) % 2).backward()
        optimizer.step()
        ends.append(time.perf_counter())
    return ends


def backbone(folder):
    """The first step warms up, and is not counted."""
    video, lake = write_footage(folder / "videos/a.mp4", "480p", 384), Lake(folder / "lake")
    (video.parent / "labels.csv").write_text("video,start,end,phase\na,0,192,first\na,192,384,second\n")
    ingest(lake, Location.of(video.parent), "videos", IngestSettings())
    runs = [measure(work, lake, 1 + max(STEPS)) for work in (our_backbone_steps, usual_backbone_steps)]
    for steps in STEPS:
        ours, usual = (run._replace(seconds=run.result[steps] - run.result[0]) for run in runs)
        frames = steps * BATCH_SIZE
        report(
            f"train backbone, {frames} frames",
            usual,
            ours,
            f"{frames / usual.seconds:.1f} and {frames / ours.seconds:.1f} frames/s",
        )


def tcn(video_count):
    """Synthetic features, stored with time as rows. Tests show that the two networks compute the same."""
    videos = [
        torch.rand(length, 2048) for length in np.random.default_rng(0).integers(1200, 3400, video_count)
    ]
    usual, ours = eager.ConvTcn(2048), Tcn(2048, 7)

    def epoch(forward, optimizer):
        for x in videos:
            optimizer.zero_grad()
            F.cross_entropy(forward(x).flatten(0, 1), torch.arange(2 * len(x)) % 7).backward()
            optimizer.step()

    runs = (
        (usual, torch.optim.Adam(usual.parameters())),
        (ours, torch.optim.AdamW(ours.parameters(), fused=True)),
    )
    report(
        f"train tcn, an epoch of {video_count} videos",
        *(min(measure(epoch, *run) for _ in range(3)) for run in runs),
    )


if __name__ == "__main__":
    keep_freed_memory()
    tcn(4)
    tcn(40)
    with tempfile.TemporaryDirectory() as name:
        backbone(Path(name))
