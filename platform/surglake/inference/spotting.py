"""Which tools a spotter sees in one frame, and in which patches."""

import math
from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from surglake.bundle import Bundle
from surglake.devices import choose_device
from surglake.inference.loading import ready_backbone
from surglake.inference.model_cache import loaded
from surglake.inference.pictures import views_for
from surglake.lake import Lake
from surglake.models.pixels import decode
from surglake.models.spotter import Spotter
from surglake.video.finder import Box
from surglake.video.hiding import Rectangle
from surglake.video.images import open_image
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import INT8
from surglake_schemas.tables import FEATURES


@dataclass(frozen=True)
class Guess:
    model: str
    scores: dict[str, float]
    """For each tool, from 0 to 1."""
    patches: dict[str, list[Rectangle]]
    """For each tool, those that gave its score, the best first. They are shares of the whole frame."""


class PatchNetwork:
    """A timm backbone that gives its patches too. Threads can share one."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._size = bundle, (bundle.manifest.settings["size_px"],) * 2
        self._device = torch.device(choose_device())
        self.network = ready_backbone(bundle, self._device)

    @torch.inference_mode()
    def guess(self, jpeg: bytes, box: Box | None = None) -> Guess:
        """For a backbone with a spotter. Without `box`, the picture is found in this frame alone."""
        manifest, spotter = self._bundle.manifest, self.network.spotter
        assert spotter is not None
        if box is None and (views := views_for(manifest, [jpeg], None)):
            box = views[0].box
        _, patches = self.network.features_and_patches(decode([jpeg], self._size, self._device, [box]))
        logits, best = spotter.locate(patches[0].float())
        with open_image(jpeg, "The frame", ["JPEG"]) as image:
            size = image.size
        shares = _patch_shares(best.cpu(), math.isqrt(patches.shape[1]), box or (0, 0, *size), size)
        return Guess(
            self._bundle.id,
            dict(zip(manifest.tools, logits.sigmoid().tolist(), strict=True)),
            {
                tool: list(map(tuple, found))
                for tool, found in zip(manifest.tools, shares.tolist(), strict=True)
            },
        )


def load_spotter(backbone: Bundle) -> Spotter | None:
    """Without its trunk, on the CPU."""
    if not backbone.manifest.spots_tools:
        return None
    weights = safetensors.torch.load(backbone.read_weights())
    own = {
        name.removeprefix("spotter."): value for name, value in weights.items() if name.startswith("spotter.")
    }
    spotter = Spotter(own["members.0.0.weight"].shape[1], len(backbone.manifest.tools))
    spotter.load_state_dict(own)
    return spotter.eval().requires_grad_(False)


def _patch_shares(patches: Tensor, side: int, box: Box, size: tuple[int, int]) -> np.ndarray:
    row, column = np.divmod(patches.numpy(), side)
    in_box = np.stack([column, row, column + 1, row + 1], axis=-1) / side
    left, top, right, bottom = box
    shares: np.ndarray = ((left, top) * 2 + in_box * ((right - left, bottom - top) * 2)) / (size * 2)
    return shares


def guess_tools(lake: Lake, dataset: str, video_id: str, time_s: float) -> Guess | None:
    """By the newest spotter that learnt from the dataset; None if there is none."""
    spotters = [
        model
        for model in lake.models.all()
        if model.manifest.spots_tools
        and model.manifest.precision != INT8
        and dataset in model.manifest.datasets
    ]
    if not spotters:
        return None
    if (frames := lake.frames(dataset).get(video_id)) is None:
        raise UsageError(f"{dataset!r} has no frames of a video {video_id!r}")
    row = int(np.abs(frames.read(["time_s"])["time_s"].to_numpy() - time_s).argmin())
    features = lake.current(FEATURES, dataset, spotters[-1].id).get(video_id)
    [box] = features.take("picture", [row]) if features else [None]
    return loaded(PatchNetwork, spotters[-1]).guess(frames.take("jpeg", [row])[0], box)
