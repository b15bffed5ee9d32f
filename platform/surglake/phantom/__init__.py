"""Synthetic cataract surgeries with exact labels, for the demo and the tests."""

from surglake.phantom.files import write_phantom
from surglake.phantom.procedure import ANATOMY, CLASSES, LOOK_ALIKES, PHASE_TOOLS, PHASES
from surglake.phantom.surgery import Surgery

__all__ = ["ANATOMY", "CLASSES", "LOOK_ALIKES", "PHASES", "PHASE_TOOLS", "Surgery", "write_phantom"]
