"""How much of a GPU each replica may reserve. One of `background` does so only during an analysis."""

import math
from collections.abc import Mapping

from surglake_schemas.settings.serve import StageName, StageSettings

READS_IMAGES = ("features", "segmentation", "background")
_PLACES_ON_A_GPU = 4


def gpu_shares(stages: Mapping[StageName, StageSettings], gpus: int) -> dict[StageName, float]:
    """For each replica. Those that name no share get one that lets them all fit beside those that do."""
    sharing = [name for name, own in stages.items() if own.gpus is None and name in READS_IMAGES]
    left = [1.0] * gpus
    for own in sorted(stages.values(), key=lambda own: -(own.gpus or 0)):
        for _ in range(own.replicas if own.gpus else 0):
            # As Ray does, on the fullest card that holds it.
            if fitting := [room for room in left if room + 1e-9 >= (own.gpus or 0)]:
                left[left.index(min(fitting))] -= own.gpus or 0
    replicas = sum(stages[name].replicas for name in sharing)
    sizes = (thousandths / 1000 for thousandths in range(1000 // _PLACES_ON_A_GPU, 0, -1))
    share = next((s for s in sizes if sum(math.floor(room / s + 1e-9) for room in left) >= replicas), 0)
    return {name: share if name in sharing else own.gpus or 0 for name, own in stages.items()}
