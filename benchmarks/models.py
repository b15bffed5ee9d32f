"""Feature extraction, `predict` and training, each beside plain eager fp32 PyTorch on the same cores.

    python -m benchmarks.models [features] [predict] [backbone] [tcn] [--minutes 30]

The backbone is ImageNet's ResNet50: run `surglake models fetch --preset tecno` first.
"""

import argparse
import io
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import torchvision
from PIL import Image
from torch import nn
from torch.nn import functional as F
from torchvision.transforms import v2

from benchmarks.footage import write_footage
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.lake.samples import matrix
from surglake.models.pretrained import pretrained_file
from surglake.models.tcn import Tcn
from surglake.storage import Location
from surglake.training.loop import fit
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake.training.team import Team
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FEATURES

NORMALISE = [
    v2.ToImage(),
    v2.ToDtype(torch.float32, scale=True),
    v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
]
PREPARE = v2.Compose([v2.Resize((224, 224)), *NORMALISE])


def timed(work, *arguments):
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def resnet50(head):
    network = torchvision.models.resnet50()
    network.load_state_dict(safetensors.torch.load_file(pretrained_file("timm/resnet50.tv_in1k", "hub")))
    network.fc = head
    return network


@torch.inference_mode()
def plain_features(network, files, batch_size):
    batches = (files[start : start + batch_size] for start in range(0, len(files), batch_size))
    return torch.cat(
        [network(torch.stack([PREPARE(Image.open(file)) for file in batch])) for batch in batches]
    ).numpy()


def cosines(ours, theirs):
    return F.cosine_similarity(torch.from_numpy(ours), torch.from_numpy(theirs)).numpy()


def surglake(lake, *arguments):
    command = [sys.executable, "-m", "surglake_cli", *map(str, arguments), "--lake", lake.root.uri]
    subprocess.run(command, check=True, capture_output=True)


def trained(lake, kind, **overrides):
    return train(lake, make_plan(lake, Request(kind, "videos", kind, "tecno", overrides)))


def stored_jpegs(lake):
    return [io.BytesIO(jpeg) for jpeg in lake.frames("videos")["a"].read(["jpeg"])["jpeg"].to_pylist()]


def features(lake, video):
    network, files = resnet50(nn.Identity()).eval(), stored_jpegs(lake)
    rates = {size: 32 / timed(plain_features, network, files[:32], size)[0] for size in (2, 1, 2, 4, 8, 16)}
    size = max(rates, key=rates.get)
    their_s, theirs = timed(lambda: plain_features(network, files[:256], size))
    backbone = trained(lake, "backbone", epochs=0)
    our_s, _ = timed(lambda: surglake(lake, "extract", "features"))
    ours = matrix(lake.current(FEATURES, "videos", backbone.id)["a"].read()["vector"])
    their_rate, our_rate = len(theirs) / their_s, len(ours) / our_s
    print(
        f"features: eager fp32 {their_rate:.1f} frames/s (batch {size}, loop only); `extract features` "
        f"{our_rate:.1f} ({len(ours)} frames, whole process): {our_rate / their_rate:.2f}x; "
        f"least cosine {cosines(ours[: len(theirs)], theirs).min():.4f}"
    )


def predict(lake, video):
    """The baseline is spared its imports and its TCN, and is timed on the first four minutes, then scaled."""
    trained(lake, "backbone", epochs=0)
    surglake(lake, "extract", "features")
    trained(lake, "tcn", epochs=1)
    network, frames = resnet50(nn.Identity()).eval(), video.parent.parent / "jpegs"
    frames.mkdir()

    def usual():
        sampling = ["-vf", "fps=1:round=up", "-q:v", "2"]
        subprocess.run(
            ["ffmpeg", "-v", "error", "-t", "240", "-i", video, *sampling, frames / "%06d.jpg"], check=True
        )
        return plain_features(network, sorted(frames.iterdir()), 4)

    their_s, theirs = timed(usual)
    their_s *= len(lake.frames("videos")["a"]) / len(theirs)
    our_s, _ = timed(lambda: surglake(lake, "predict", video, "--model", "tcn"))
    print(f"predict: ffmpeg and eager fp32 {their_s:.1f} s; `predict` {our_s:.1f} s: {their_s / our_s:.2f}x")


def backbone(lake, video, batch_size=32, steps=4):
    network, files = resnet50(nn.Linear(2048, 2)).train(), stored_jpegs(lake)[: batch_size * (steps + 1)]
    transform = v2.Compose([v2.Resize((224, 224)), v2.RandomAffine(15, (0.1, 0.1), (0.8, 1.2)), *NORMALISE])
    optimizer = torch.optim.Adam(network.parameters(), 5e-4)
    loader = torch.utils.data.DataLoader(
        files,
        batch_size,
        shuffle=True,
        collate_fn=lambda batch: torch.stack([transform(Image.open(f)) for f in batch]),
    )
    theirs, ours = [], []
    for pixels in loader:
        optimizer.zero_grad()
        F.cross_entropy(network(pixels), torch.arange(batch_size) % 2).backward()
        optimizer.step()
        theirs.append(time.perf_counter())

    plan = make_plan(
        lake, Request("backbone", "videos", "tuned", "tecno", {"epochs": 1, "batch_size": batch_size})
    )
    team = Team(torch.device("cpu"))
    task = plan.make_task(team)
    batches = task.batches
    task.batches = lambda random: islice(batches(random), steps + 1)
    fit(task, plan.settings, team, on_step=lambda *_: ours.append(time.perf_counter()))
    their_rate, our_rate = (batch_size * steps / (ends[-1] - ends[0]) for ends in (theirs, ours))
    print(
        f"train backbone: eager fp32 {their_rate:.1f} frames/s; "
        f"surglake {our_rate:.1f}: {our_rate / their_rate:.2f}x"
    )


class ConvStage(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.enter, self.leave = nn.Conv1d(width, 32, 1), nn.Conv1d(32, 7, 1)
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.ConstantPad1d((2 * 2**layer, 0), 0),
                *(nn.Conv1d(32, 32, 3, dilation=2**layer), nn.ReLU(), nn.Conv1d(32, 32, 1), nn.Dropout()),
            )
            for layer in range(8)
        )

    def forward(self, x):
        x = self.enter(x)
        for layer in self.layers:
            x = x + layer(x)
        return self.leave(x)


def tcn(lake, video):
    """Synthetic features, stored with time as rows. Tests show that the two networks compute the same."""
    videos = [torch.rand(length, 2048) for length in np.random.default_rng(0).integers(1200, 3400, 40)]
    stages, ours = nn.ModuleList([ConvStage(2048), ConvStage(7)]), Tcn(2048, 7)

    def convolved(x):
        first = stages[0](x.T[None])
        return torch.cat([first, stages[1](first.softmax(1))]).transpose(1, 2)

    def epoch(forward, optimizer):
        for x in videos:
            optimizer.zero_grad()
            F.cross_entropy(forward(x).flatten(0, 1), torch.arange(2 * len(x)) % 7).backward()
            optimizer.step()

    runs = (
        (convolved, torch.optim.Adam(stages.parameters())),
        (ours, torch.optim.AdamW(ours.parameters(), fused=True)),
    )
    their_s, our_s = (min(timed(epoch, *run)[0] for _ in range(2)) for run in runs)
    print(f"train tcn, an epoch: Conv1d {their_s:.2f} s; surglake {our_s:.2f} s: {their_s / our_s:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", nargs="*", default=["features", "predict", "backbone", "tcn"])
    parser.add_argument("--minutes", type=int, default=30)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        video = write_footage(Path(name, "videos", "a.mp4"), "480p", 60 * arguments.minutes)
        (video.parent / "labels.csv").write_text("video,start,end,phase\na,0,100,first\na,100,200,second\n")
        lake = Lake(Path(name, "lake"))
        ingest(lake, Location.of(video.parent), "videos", IngestSettings())
        for row in arguments.rows:
            {"features": features, "predict": predict, "backbone": backbone, "tcn": tcn}[row](lake, video)
