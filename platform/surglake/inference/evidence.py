"""Why a temporal model answered as it did. Each piece of evidence is taken away, and the model runs again."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from surglake.bundle import Bundle
from surglake.inference.encoding import Encoding
from surglake.inference.model_cache import loaded
from surglake.inference.recognizer import Recognizer
from surglake.models.feature_layout import split_features
from surglake.video.hiding import Rectangle
from surglake_schemas.errors import SurglakeError
from surglake_schemas.tables import TOOL_LABELS

_AGES_S = (0, 5, 30, 120, 600, math.inf)
"""The bounds of the periods into which the past is divided."""
_ABSENT_LOGIT = -4.0
"""About what a spotter gives a tool that is plainly not there."""
LEAST_WEIGHT = 0.1
"""Less changes the odds by about a tenth at most, and is not worth a word."""


class NoSurgery(SurglakeError):
    """The moment shows no surgery, so the model gave no answer there."""


@dataclass(frozen=True)
class Effect:
    """What the model says without some evidence."""

    weight: float
    """How far the phase's log-odds fall. Below 0, the evidence speaks against the phase."""
    confidence: float
    most_probable: str


@dataclass(frozen=True)
class Period:
    name: str
    without: Effect | None
    """None if the tool was not in view then."""


@dataclass(frozen=True)
class Sighting:
    """The frame in which a tool is clearest, within the period that weighs most."""

    time_s: float
    frame_index: int
    boxes: list[Rectangle]
    """The patches that gave the tool its score, as shares of the frame. None are known without the frame."""


@dataclass(frozen=True)
class Clue:
    tool: str | None
    """None for everything else in the pictures."""
    without: Effect
    periods: list[Period]
    last_seen_s: float | None = None
    sighting: Sighting | None = None


@dataclass(frozen=True)
class Evidence:
    model: str
    time_s: float
    phase: str
    confidence: float
    most_probable: str
    """It is not `phase` while the decoder holds on, or if another was asked for."""
    clues: list[Clue]
    """The weightiest first."""

    @property
    def headline(self) -> str:
        answer = f"{self.phase} ({self.confidence:.0%}) at {self.time_s:g} s, by {self.model}"
        return (
            answer if self.most_probable == self.phase else f"{answer}; it now favours {self.most_probable}"
        )

    def renamed(self, names: Mapping[str, str]) -> "Evidence":
        """With other names for the phases."""

        def effect(old: Effect) -> Effect:
            return replace(old, most_probable=names[old.most_probable])

        def clue(old: Clue) -> Clue:
            periods = [
                Period(period.name, period.without and effect(period.without)) for period in old.periods
            ]
            return replace(old, without=effect(old.without), periods=periods)

        phase, most_probable = names[self.phase], names[self.most_probable]
        return replace(self, phase=phase, most_probable=most_probable, clues=list(map(clue, self.clues)))

    def with_boxes(self, boxes: dict[str, list[Rectangle]]) -> "Evidence":
        clues = [
            replace(c, sighting=replace(c.sighting, boxes=boxes[c.tool]))
            if c.sighting and c.tool in boxes
            else c
            for c in self.clues
        ]
        return replace(self, clues=clues)


def weigh_evidence(model: Bundle, encoding: Encoding, row: int, phase: str | None = None) -> Evidence:
    """For the sample `row` of a video. `phase` defaults to the one that the model reports there."""
    manifest, recognizer = model.manifest, loaded(Recognizer, model)
    encoding = encoding if manifest.offline else encoding[: row + 1]
    timeline = recognizer.run([encoding])
    time_s, is_seen = float(timeline.times_s[row]), ~np.isnan(timeline.confidence)
    if not is_seen[row]:
        raise NoSurgery(f"No surgery is on screen at {time_s:g} s, so {model.id} gives no answer there")
    phase_id = manifest.phases.index(phase) if phase else int(timeline.phase_ids[row])
    # Which samples are surgery stays as it was judged: only what the network reads of them changes.
    vectors, times_s, now = encoding.vectors[is_seen], timeline.times_s[is_seen], is_seen[:row].sum()

    def answer(changed: np.ndarray) -> Effect:
        logits = recognizer.logits_of(changed, times_s)[now].double()
        rivals = logits[np.arange(len(logits)) != phase_id].logsumexp(0)
        log_odds = (logits[phase_id] - rivals).clamp(max=1e3)  # A model of one phase has no rival.
        return Effect(float(log_odds), float(log_odds.sigmoid()), manifest.phases[int(logits.argmax())])

    def without(columns: slice, rows: np.ndarray, blank: np.ndarray) -> Effect:
        changed = vectors.copy()
        changed[rows, columns] = blank[rows]
        return replace(found := answer(changed), weight=whole.weight - found.weight)

    def clue(tool: str | None, columns: slice, is_there: np.ndarray, blank: np.ndarray) -> Clue:
        parts = [
            Period(name, without(columns, rows, blank) if (rows & is_there).any() else None)
            for name, rows in periods.items()
        ]
        return Clue(tool, without(columns, np.ones_like(is_there), blank), parts)

    whole, periods, clues = answer(vectors), _periods(time_s - times_s), []
    reads_labels = TOOL_LABELS.name in manifest.inputs
    tools = manifest.tools if reads_labels else model.spotted_tools
    scores, rest = split_features(vectors, len(tools))
    for index, tool in enumerate(tools):
        if (in_view := scores[:, index] > 0).any():
            blank = np.minimum(scores[:, index, None], 0 if reads_labels else _ABSENT_LOGIT)
            found = clue(tool, slice(index, index + 1), in_view, blank)
            _, name = max(
                (p.without.weight * np.sign(found.without.weight), p.name) for p in found.periods if p.without
            )
            # Of equally clear frames, the latest.
            clearest_s = times_s[::-1][np.where(periods[name], scores[:, index], -np.inf)[::-1].argmax()]
            sighting = Sighting(float(clearest_s), round(clearest_s * manifest.sampling.fps), [])
            last_s = max(times_s[in_view & (times_s <= time_s)].tolist(), default=None)
            clues.append(replace(found, last_seen_s=last_s, sighting=sighting))
    if rest.shape[1]:
        average = np.broadcast_to(rest.mean(axis=0), rest.shape)
        clues.append(clue(None, slice(len(tools), None), np.ones(len(rest), bool), average))
    clues.sort(key=lambda found: -found.without.weight)
    return Evidence(model.id, time_s, manifest.phases[phase_id], whole.confidence, whole.most_probable, clues)


def _periods(ages_s: np.ndarray) -> dict[str, np.ndarray]:
    """By name, oldest first: the samples of each period that has any."""

    def words(age_s: float) -> str:
        return f"{age_s:g} s" if age_s < 60 else f"{age_s / 60:g} min"

    periods = {}
    for young_s, old_s in reversed(list(pairwise(_AGES_S))):
        name = (
            f"over {words(young_s)} ago" if math.isinf(old_s) else f"{words(young_s)} to {words(old_s)} ago"
        )
        periods[name if young_s else f"last {words(old_s)}"] = (young_s <= ages_s) & (ages_s < old_s)
    periods["later"] = ages_s < 0
    return {name: rows for name, rows in periods.items() if rows.any()}
