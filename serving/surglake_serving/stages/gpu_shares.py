"""How much of a GPU each replica reserves."""

import math
from collections.abc import Mapping

from surglake_schemas.settings.serve import StageName, StageSettings

_READS_IMAGES = ("features", "segmentation", "background")
_PLACES_ON_A_GPU = 4


def gpu_shares(stages: Mapping[StageName, StageSettings], gpus: int) -> dict[StageName, float]:
    """For each replica. Those that name no share all fit on the GPUs, or Serve would wait for ever."""
    sharing = [name for name, own in stages.items() if own.gpus is None and name in _READS_IMAGES and gpus]
    on_each_gpu = math.ceil(sum(stages[name].replicas for name in sharing) / max(gpus, 1))
    share = math.floor(1000 / max(on_each_gpu, _PLACES_ON_A_GPU)) / 1000
    return {name: share if name in sharing else own.gpus or 0 for name, own in stages.items()}
