"""A temporal model's evidence, as rows and as a picture."""

import io
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from surglake.reporting.captions import clock

if TYPE_CHECKING:
    from surglake.inference.evidence import Clue, Evidence

_REST = "(all else in the picture)"


def evidence_rows(evidence: "Evidence") -> list[dict[str, object]]:
    def row(clue: "Clue") -> dict[str, object]:
        sign = 1 if clue.without.weight >= 0 else -1
        _, period = max((sign * p.without.weight, p.name) for p in clue.periods if p.without)
        ago_s = None if clue.last_seen_s is None else evidence.time_s - clue.last_seen_s
        return {
            "evidence": clue.tool or _REST,
            "weight": f"{clue.without.weight:+.2f}",
            "without it": f"{clue.without.confidence:.0%}",
            "then favoured": clue.without.most_probable,
            "counts most": period,
            "last in view": "" if ago_s is None else f"{clock(ago_s)} ago" if ago_s else "now",
            "where": _place(clue),
        }

    return [row(clue) for clue in evidence.clues]


def _place(clue: "Clue") -> str:
    if not (clue.sighting and clue.sighting.boxes):
        return ""
    left, top, right, bottom = clue.sighting.boxes[0]
    down = ("top", "", "bottom")[min(2, int(1.5 * (top + bottom)))]
    across = ("left", "", "right")[min(2, int(1.5 * (left + right)))]
    return f"{f'{down} {across}'.strip() or 'centre'} at {clock(clue.sighting.time_s)}"


def draw_evidence(evidence: "Evidence", jpegs: Mapping[str, bytes], image_format: str = "png") -> bytes:
    """The frames in `jpegs`, by tool, above a grid of each clue's weight in each period."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Rectangle

    clues = evidence.clues
    seen = [
        (clue, clue.sighting, jpegs[clue.tool or ""])
        for clue in clues
        if clue.sighting and clue.tool in jpegs
    ]
    heights = [*([3.2] if seen else []), 1 + 0.4 * len(clues)]
    figure = Figure((11, 0.6 + sum(heights)), layout="constrained")
    figure.suptitle(evidence.headline, parse_math=False, fontsize=14)
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    for position, (clue, sighting, jpeg) in enumerate(seen, 1):
        axes, image = parts[0].add_subplot(1, len(seen), position), Image.open(io.BytesIO(jpeg))
        axes.imshow(image, extent=(0, 1, 1, 0), aspect=image.height / image.width)
        for left, top, right, bottom in sighting.boxes:
            axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, ec="#00ffc8", lw=2))
        axes.set_title(f"{clue.tool} at {clock(sighting.time_s)}", parse_math=False)
        axes.set_axis_off()
    grid = parts[-1].add_subplot()
    if clues:
        effects = ([*(period.without for period in clue.periods), clue.without] for clue in clues)
        weights = np.array([[effect.weight if effect else np.nan for effect in row] for row in effects])
        most = max(np.nanmax(np.abs(weights)), 1.0)
        grid.imshow(weights, cmap="RdBu", vmin=-1.7 * most, vmax=1.7 * most, aspect="auto")
        for (row, column), weight in np.ndenumerate(weights):
            grid.text(column, row, "" if np.isnan(weight) else f"{weight:+.1f}", ha="center", va="center")
        grid.set_xticks(range(weights.shape[1]), [*(period.name for period in clues[0].periods), "all of it"])
        grid.set_yticks(range(len(clues)), [clue.tool or _REST for clue in clues], parse_math=False)
        grid.axvline(weights.shape[1] - 1.5, color="black", linewidth=1)
    grid.set_title(
        "How far the log-odds fall without it: blue speaks for the phase, red against", fontsize=10
    )
    figure.savefig(out := io.BytesIO(), format=image_format, dpi=110)
    return out.getvalue()
