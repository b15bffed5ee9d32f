"""Every CUDA path, checked against the CPU's answers and timed beside eager PyTorch.

It runs from a checkout with no libraries but torch, torchvision, timm, PyG, pyarrow, Pillow and pydantic.
Weights and frames are made up, so it downloads nothing.
"""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT / "schemas"), str(ROOT / "platform")]
