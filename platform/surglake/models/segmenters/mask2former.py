"""Mask2Former (Cheng et al., 2022) from the transformers library, on a Swin encoder."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Mask2FormerConfig, Mask2FormerForUniversalSegmentation, SwinBackbone, SwinConfig
from transformers.utils import logging

from surglake.models.segmenters.output import PixelScores, Total, alone

SWINS: dict[str, dict[str, Any]] = {
    "swin-micro": {"embed_dim": 16, "depths": [1, 1, 1, 1], "num_heads": [1, 2, 4, 8], "window_size": 2},
    "swin-tiny": {"drop_path_rate": 0.3},
    "swin-small": {"depths": [2, 2, 18, 2], "drop_path_rate": 0.3},
    "swin-base": {
        "embed_dim": 128,
        "depths": [2, 2, 18, 2],
        "num_heads": [4, 8, 16, 32],
        "drop_path_rate": 0.3,
    },
}
_STAGES = ["stage1", "stage2", "stage3", "stage4"]
_SURELY_NOT = -30.0


class Mask2Former(nn.Module):
    """The published network has `width` 256, 100 `queries` and 9 `layers` in its decoder."""

    def __init__(self, encoder: str, class_count: int, width: int, queries: int, layers: int) -> None:
        super().__init__()
        config = Mask2FormerConfig(
            backbone_config=SwinConfig(**SWINS[encoder], out_features=_STAGES),
            num_labels=class_count,
            num_queries=queries,
            feature_size=width,
            mask_feature_size=width,
            hidden_dim=width,
            num_attention_heads=width // 32,
            encoder_feedforward_dim=4 * width,
            dim_feedforward=8 * width,
            encoder_layers=max(1, 2 * layers // 3),
            decoder_layers=layers + 1,
            train_num_points=(7 * width // 16) ** 2,
        )
        self.network = Mask2FormerForUniversalSegmentation(config)

    @property
    def encoder(self) -> nn.Module:
        return self.network.model.pixel_level_module.encoder

    def load_encoder(self, folder: Path) -> None:
        """Take the weights of a Swin classifier saved by transformers."""
        config = self.network.config.backbone_config
        # It would report, at length, that the classifier goes unused and that the stages' norms are new.
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        pretrained = SwinBackbone.from_pretrained(folder, config=config, local_files_only=True)
        self.encoder.load_state_dict(pretrained.state_dict())

    def forward(self, images: Tensor) -> PixelScores:
        """A class's embedding is its logit in each of the queries."""
        output = self.network(pixel_values=images, output_auxiliary_logits=True)
        classes, masks = output.class_queries_logits, output.masks_queries_logits
        scores = torch.einsum("bqc,bqhw->bchw", classes.softmax(-1)[..., :-1], masks.sigmoid())
        last = {"class_queries_logits": classes, "masks_queries_logits": masks}
        return PixelScores(scores, classes[..., :-1].mT, [*output.auxiliary_logits, last])

    def loss(self, output: PixelScores, masks: Tensor, total: Total = alone) -> Tensor:
        """The network's own matching loss, summed over the decoder's layers."""
        class_count = output.scores.shape[1]
        present = [mask[mask < class_count].unique().long() for mask in masks]
        targets = [(mask == ids[:, None, None]).float() for mask, ids in zip(masks, present, strict=True)]
        # That loss has no ignore label. An ignored pixel is in no target, so fixing its logits makes it free.
        ignored = F.interpolate(masks[:, None], output.scores.shape[-2:], mode="nearest-exact") >= class_count
        *earlier, last = (
            {
                "class_queries_logits": layer["class_queries_logits"].float(),
                "masks_queries_logits": layer["masks_queries_logits"]
                .float()
                .masked_fill(ignored, _SURELY_NOT),
            }
            for layer in output.auxiliary
        )
        terms = self.network.get_loss_dict(
            **last, mask_labels=targets, class_labels=present, auxiliary_predictions=earlier
        )
        # Each term is a sum over images, divided by what these images alone count: divide by the batch's.
        counts = output.scores.new_tensor([len(present), sum(map(len, present))], dtype=torch.float32)
        per_class, per_mask = self._divisors(*counts) / self._divisors(*total(counts.clone()))
        rescaled = {
            name: term * (per_class if "cross_entropy" in name else per_mask) for name, term in terms.items()
        }
        return self.network.get_loss(rescaled).squeeze()

    def _divisors(self, images: Tensor, masks: Tensor) -> Tensor:
        """The total weight of the queries' classes, and the number of masks."""
        config = self.network.config
        unmatched = config.num_queries * images - masks
        return torch.stack([masks + config.no_object_weight * unmatched, masks.clamp(min=1)])
