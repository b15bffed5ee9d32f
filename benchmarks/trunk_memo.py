"""Keeps a frozen trunk's output for each image on disk, so that models which share it compute it once."""

import hashlib
import os
from pathlib import Path

import numpy as np
import torch

from surglake.models.backbones import Backbone


def memoise_trunk(folder):
    """For this process. All backbones with a spotter must then have the same pretrained trunk."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    compute = Backbone.features_and_patches

    def remembered(network, pixels):
        if pixels.dtype != torch.uint8:  # Not a frame, but a check that a rearranged network is the same.
            return compute(network, pixels)
        files = [Path(folder, hashlib.sha1(image.numpy().tobytes()).hexdigest() + ".npy") for image in pixels]
        if new := [row for row, file in enumerate(files) if not file.exists()]:
            for row, features, patches in zip(new, *compute(network, pixels[new]), strict=True):
                np.save(part := files[row].with_suffix(f".{os.getpid()}.npy"), _joined(features, patches))
                part.replace(files[row])
        tokens = torch.from_numpy(np.stack([np.load(file) for file in files])).float()
        return tokens[:, 0], tokens[:, 1:]

    Backbone.features_and_patches = remembered


def _joined(features, patches):
    return torch.cat([features[None], patches]).half().numpy()
