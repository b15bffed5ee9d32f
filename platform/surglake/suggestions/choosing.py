"""Ranking candidates. Each function yields their positions, the best first, each with a reason."""

from collections.abc import Iterator

import numpy as np

from surglake.suggestions.candidates import Candidates, Totals
from surglake.timeline import UNLABELLED

Picks = Iterator[tuple[int, str]]

_DIMENSIONS = 128
_MOST_KNOWN = 2000
_TOOLS_APART_S, _PHASES_APART_S = 2.0, 30.0
_EXPLORE_EVERY = 8
"""A spotter cannot be unsure of a tool that it has never seen, so some frames are chosen by their look."""
_FEW_FRAMES = 10
_AWAY_FROM_HOME = 0.03
"""The least weight of a phase. A tool may turn up anywhere, and false alarms need tags too."""
_MOMENTS_OF_A_VIDEO = 20
_NEW = "unlike what is labelled"


class _Coverage:
    """Which candidates are still open, and how unlike each is to all that is labelled or chosen."""

    def __init__(
        self, looks: np.ndarray, is_open: np.ndarray, is_known: np.ndarray, random: np.random.Generator
    ) -> None:
        self.is_open, self._random = is_open.copy(), random
        looks = looks - looks.mean(axis=0)
        if looks.shape[1] > _DIMENSIONS:  # A random projection keeps distances, and makes each pick cheap.
            looks = looks @ random.standard_normal((looks.shape[1], _DIMENSIONS), np.float32)
        self._looks = looks / np.linalg.norm(looks, axis=1, keepdims=True).clip(min=1e-12)
        self.novelty = np.ones(len(looks), np.float32)
        known = random.permutation(np.flatnonzero(is_known))[:_MOST_KNOWN]
        for first in range(0, len(known), 256):
            self._cover(known[first : first + 256])

    def best(self, worth: np.ndarray) -> int:
        return self._take(np.where(self.is_open, worth * np.sqrt(self.novelty), -1).argmax())

    def draw(self, weights: np.ndarray) -> int:
        """As k-means++ does. Always to take the most novel would collect smoke and blur."""
        chances = np.where(self.is_open, weights * self.novelty, 0).astype(np.float64)
        return self._take(self._random.choice(len(chances), p=chances / chances.sum()))

    def _take(self, chosen: int | np.integer) -> int:
        self.is_open[chosen] = False
        self._cover(np.array([chosen]))
        return int(chosen)

    def _cover(self, rows: np.ndarray) -> None:
        self.novelty = np.minimum(self.novelty, 1 - (self._looks @ self._looks[rows].T).max(axis=1)).clip(
            min=1e-6
        )


class _Spacing:
    """From nearly 0 beside a frame that is labelled or chosen, to 1 at `apart_s` from it."""

    def __init__(self, found: Candidates, is_known: np.ndarray, apart_s: float) -> None:
        # All videos on one line, far apart.
        self._places = (found.video * (found.time_s.max() + apart_s) + found.time_s) / apart_s
        known = np.concatenate([[-np.inf], self._places[is_known], [np.inf]])
        after = np.searchsorted(known, self._places)
        self.factor = np.minimum(known[after] - self._places, self._places - known[after - 1]).clip(1e-3, 1)

    def add(self, chosen: int) -> int:
        self.factor = np.minimum(self.factor, np.abs(self._places - self._places[chosen])).clip(min=1e-3)
        return chosen


def frames_to_tag(found: Candidates, totals: Totals, random: np.random.Generator) -> Picks:
    """Each tool gets turns in which the spotter is unsure of it, and the more the rarer it is in the tags."""
    coverage = _Coverage(found.looks, _open(found, found.has_tools), found.has_tools, random)
    spacing = _Spacing(found, found.has_tools, _TOOLS_APART_S)
    # Rare tools belong to short phases, so every phase gets as many frames.
    names, phase, sizes = np.unique(found.phase, return_inverse=True, return_counts=True)
    is_phase = names != ""
    evenly = np.where(is_phase, sizes[is_phase].sum() / max(is_phase.sum(), 1) / sizes, 1)[phase]
    unsure = (np.exp(-np.abs(found.tool_logits)) * _at_home(found.tool_labels, phase)).T
    frames = np.array([totals.tool_frames[tool] for tool in found.tools]) + _FEW_FRAMES
    turns, picked = np.ones(len(frames)), 0
    while coverage.is_open.any():
        picked += 1
        if not found.tools or picked % _EXPLORE_EVERY == 0:
            yield spacing.add(coverage.draw(evenly * spacing.factor)), _NEW
        else:
            tool = int((frames * turns).argmin())
            turns[tool] += 1
            yield spacing.add(coverage.best(unsure[tool] * spacing.factor)), f"unsure of {found.tools[tool]}"


def moments_to_label(found: Candidates, totals: Totals, random: np.random.Generator) -> Picks:
    """Where the model is unsure, the more so if the phase that it names is rare in the labels."""
    coverage = _Coverage(found.looks, _open(found, found.has_phase), found.has_phase, random)
    spacing, worth = _Spacing(found, found.has_phase, _PHASES_APART_S), _phase_worth(found, totals)
    while coverage.is_open.any():
        if worth is None:
            yield spacing.add(coverage.draw(spacing.factor)), _NEW
        else:
            chosen = spacing.add(coverage.best(worth * spacing.factor))
            yield chosen, f"unsure of {found.phase[chosen]}" if found.phase[chosen] else _NEW


def videos_to_label(found: Candidates, totals: Totals, random: np.random.Generator) -> Picks:
    """Videos with no phase label, by their average frame. Each comes as its most doubtful few moments."""
    usable, worth = _open(found, found.has_phase), _phase_worth(found, totals)
    members = np.split(np.arange(len(found.video)), np.flatnonzero(np.diff(found.video)) + 1)
    is_labelled = np.array([found.has_phase[rows].any() for rows in members])
    is_open = ~is_labelled & [usable[rows].any() and not found.is_skipped[rows].any() for rows in members]
    members = [rows[usable[rows]] if usable[rows].any() else rows for rows in members]
    looks = np.stack([found.looks[rows].mean(axis=0) for rows in members])
    coverage = _Coverage(looks, is_open, is_labelled, random)
    average = np.array([1 if worth is None else worth[rows].mean() for rows in members])
    while coverage.is_open.any():
        video = coverage.draw(average) if worth is None else coverage.best(average)
        rows = members[video]
        doubt = found.doubt[rows].mean()
        reason = _NEW if np.isnan(doubt) else f"{1 - doubt:.0%} sure on average"
        order = np.argsort(-(found.looks[rows] @ looks[video] if worth is None else worth[rows]))
        yield from ((int(n), reason) for n in rows[order[:_MOMENTS_OF_A_VIDEO]])


def frames_to_score(found: Candidates, totals: Totals, random: np.random.Generator) -> Picks:
    """At random: frames that a model had chosen would not give a fair score."""
    return (
        (int(n), "to score the model")
        for n in random.permutation(np.flatnonzero(_open(found, found.has_tools)))
    )


def _open(found: Candidates, is_labelled: np.ndarray) -> np.ndarray:
    is_open: np.ndarray = found.may_be_surgery & ~is_labelled & ~found.is_skipped
    return is_open


def _at_home(tool_labels: np.ndarray, phase: np.ndarray) -> np.ndarray:
    """(frames, tools): how often the tool is seen in the frame's phase, as a share of its usual phase.

    A spotter is sure that the frames which it misses show nothing. Their phase gives them away.
    """
    members = np.arange(phase.max() + 1)[:, None] == phase
    seen, known = (members @ found.astype(float) for found in (tool_labels > 0, tool_labels != UNLABELLED))
    overall = (seen.sum(axis=0) + 1) / (known.sum(axis=0) + 2)
    shares = (seen + _FEW_FRAMES * overall) / (known + _FEW_FRAMES)
    weights: np.ndarray = (shares / shares.max(axis=0)).clip(min=_AWAY_FROM_HOME)[phase]
    return weights


def _phase_worth(found: Candidates, totals: Totals) -> np.ndarray | None:
    if np.isnan(found.doubt).all():
        return None
    names, phase = np.unique(found.phase, return_inverse=True)
    seconds = (
        np.array([totals.phase_seconds[name] for name in names]) + 0.02 * totals.phase_seconds.total() + 1
    )
    rarity = np.where(names == "", np.median(seconds), seconds) ** -0.5
    worth: np.ndarray = (np.nan_to_num(found.doubt, nan=np.nanmean(found.doubt)) + 0.01) * rarity[phase]
    return worth
