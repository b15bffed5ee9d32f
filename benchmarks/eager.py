"""The usual way to features, as a program of its own: ffmpeg to image files, then eager fp32 torch.

python -m benchmarks.eager WEIGHTS SOURCE OUT.npy BATCH_SIZE [jpg|png]

WEIGHTS are ResNet50's or DINOv2's. SOURCE is a folder of JPEGs, or a video. `png` is TeCNO's way, which
writes every frame. It prints the seconds that it worked for, which leave out its start.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import torchvision
from PIL import Image
from torch import nn
from torchvision.transforms import v2

NATIVE_FPS = 25
DINOV2 = "vit_small_patch14_dinov2.lvd142m"
NORMALISE = [
    v2.ToImage(),
    v2.ToDtype(torch.float32, scale=True),
    v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
]
PREPARE = v2.Compose([v2.Resize((224, 224)), *NORMALISE])


def resnet50(weights, head):
    network = torchvision.models.resnet50()
    network.load_state_dict(safetensors.torch.load_file(weights))
    network.fc = head
    return network


def trunk(weights):
    if DINOV2 not in str(weights):
        return resnet50(weights, torch.nn.Identity()).eval()
    import timm

    return timm.create_model(
        DINOV2, pretrained=True, pretrained_cfg_overlay={"file": weights}, img_size=224
    ).eval()


@torch.inference_mode()
def features(network, files, batch_size):
    batches = (files[start : start + batch_size] for start in range(0, len(files), batch_size))
    return torch.cat(
        [network(torch.stack([PREPARE(Image.open(f)) for f in batch])) for batch in batches]
    ).numpy()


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


class ConvTcn(nn.Module):
    """TeCNO's two stages, for features stored with time as rows."""

    def __init__(self, width):
        super().__init__()
        self.first, self.second = ConvStage(width), ConvStage(7)

    def forward(self, x):
        first = self.first(x.T[None])
        return torch.cat([first, self.second(first.softmax(1))]).transpose(1, 2)


def frame_files(video, folder, kind):
    sampling = ["-vf", "fps=1:round=up,scale=-2:'min(540,ih)':out_color_matrix=bt601", "-q:v", "2"]
    command = [
        "ffmpeg",
        "-nostdin",
        "-v",
        "error",
        "-i",
        video,
        *sampling * (kind == "jpg"),
        folder / f"%07d.{kind}",
    ]
    subprocess.run(command, check=True)
    return sorted(folder.iterdir())[:: 1 if kind == "jpg" else NATIVE_FPS]


def main(weights, source, out, batch_size, kind=None):
    network, started = trunk(weights), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        files = frame_files(source, Path(folder), kind) if kind else sorted(Path(source).iterdir())
        np.save(out, features(network, files, int(batch_size)))
        print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
