"""The colours of phases, the same in every plot, page and video."""

from collections.abc import Iterable
from typing import NamedTuple

# The first seven are Okabe and Ito's. Each later one is as far as possible from all before it, to normal
# sight and under simulated protanopia, deuteranopia and tritanopia.
COLOURS = (
    *("#56b4e9", "#e69f00", "#009e73", "#f0e442", "#0072b2", "#d55e00", "#cc79a7"),
    *("#662200", "#553355", "#99bb66", "#003388", "#aa5533", "#99eeaa", "#774444"),
    *("#8899ff", "#ddaaaa", "#ccbbdd", "#775588", "#999933", "#770022"),
)


def phase_colour(index: int) -> str:
    """By position in the dataset's or model's list of phases."""
    return COLOURS[index % len(COLOURS)]


def legend(names: Iterable[str]) -> list[dict[str, str]]:
    """Names with their colours, as the charts take them."""
    return [{"name": name, "colour": phase_colour(index)} for index, name in enumerate(names)]


class FootageStyle(NamedTuple):
    title: str
    colour: str
    height: float
    """The share of a ribbon that it covers. The phases of unfamiliar surgery show above it."""


FOOTAGE_STYLES = {
    "unfamiliar": FootageStyle("Unfamiliar surgery", "#ffd666", 0.35),
    "out_of_body": FootageStyle("Out of body", "#9aa5b1", 1.0),
    "no_signal": FootageStyle("No signal", "#17212b", 1.0),
}
