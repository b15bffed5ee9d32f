"""What a sample shows, as far as a phase model can tell."""

from typing import Literal, get_args

Footage = Literal["surgery", "unfamiliar", "out_of_body", "no_signal"]
FOOTAGE: tuple[Footage, ...] = get_args(Footage)
SURGERY, UNFAMILIAR, OUT_OF_BODY, NO_SIGNAL = range(len(FOOTAGE))
"""Positions in `FOOTAGE`, each further from surgery than the last. Up to `UNFAMILIAR`, a sample is seen."""
UNSEEN = FOOTAGE[OUT_OF_BODY:]
"""With no surgery on screen, the phase is held and has no confidence."""
