"""CPU time a frame for finding the picture, beside that for decoding the frame and running the default trunk.

python -m benchmarks.finder
"""

import os
import time

import torch

from surglake.heap import keep_freed_memory
from surglake.models.backbones import Backbone
from surglake.models.encoders import create_encoder
from surglake.models.fast.preparing import for_inference
from surglake.models.pixels import decode
from surglake.storage import Location
from surglake.video import sample_jpegs
from surglake.video.finder import PictureFinder
from surglake_schemas.settings.base import Sampling

VIDEOS = "cholec80-mini/videos/video05.mp4", "clips/chole-1.mp4", "clips/hysterectomy-1080p.mp4"


def best_ms(work, frames, repeats):
    def once():
        started = time.process_time()
        work(frames)
        return 1000 * (time.process_time() - started) / len(frames)

    return min(once() for _ in range(repeats))


def find(jpegs):
    return list(map(PictureFinder().see, jpegs, range(len(jpegs))))


@torch.no_grad()
def main():
    keep_freed_memory()
    torch.set_num_threads(1)
    trunk = Backbone(create_encoder("vit_small_patch14_dinov2.lvd142m", 224), 0, 0).eval()
    trunk = for_inference(trunk, 224, torch.device("cpu"))
    for name in VIDEOS:
        video = Location.of(os.environ["SURGLAKE_TEST_DATA"]) / name
        jpegs = [sample.jpeg for sample in sample_jpegs(video, Sampling(), range(32))]
        finder_ms = best_ms(find, jpegs, 20)
        trunk_ms = best_ms(lambda batch: trunk(decode(batch, (224, 224))), jpegs[:8], 2)
        print(f"{name}: finder {finder_ms:.2f} ms, trunk {trunk_ms:.0f} ms: {finder_ms / trunk_ms:.1%}")


if __name__ == "__main__":
    main()
