"""One set of predictions against the truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from surglake.evaluation.protocols import (
    PHASE_METRICS,
    PROTOCOLS,
    confusion_matrix,
    find_protocol,
    ratio,
)
from surglake.evaluation.segments import OVERLAPS, change_delays, edit_score, overlap_hits
from surglake.run_lengths import Runs
from surglake.timeline import UNLABELLED
from surglake_schemas.errors import SurglakeError

CALIBRATION_BINS = 15


class Tally(NamedTuple):
    """What is counted in a video. Stacked or summed over videos, each field gains a first axis."""

    videos: np.ndarray
    samples: np.ndarray
    hours: np.ndarray
    accuracy: np.ndarray
    edit: np.ndarray
    by_phase: np.ndarray
    """(4, phases), with 0 where `by_phase_known` is."""
    by_phase_known: np.ndarray
    phase_mean: np.ndarray
    phase_mean_known: np.ndarray
    true_segments: np.ndarray
    predicted_segments: np.ndarray
    overlap_hits: np.ndarray
    announced_changes: np.ndarray
    unanswered: np.ndarray
    confident_samples: np.ndarray
    """Those that have a confidence."""
    overconfidence: np.ndarray
    """For each confidence bin, summed confidence minus the number of right answers."""


@dataclass(frozen=True, eq=False)
class Scores:
    """Fractions, unless a name carries a unit. A value that is not defined is None."""

    protocol: str
    phases: tuple[str, ...]
    videos: tuple[str, ...]
    confusion: np.ndarray
    """Samples, with truth in rows. No protocol forgives anything here. Unanswered ones are in no cell."""
    tallies: Tally
    delays_s: tuple[np.ndarray, ...]

    @cached_property
    def summary(self) -> dict[str, float | None]:
        return _row(self.resampled(np.ones((1, len(self.videos)))), 0)

    @cached_property
    def per_video(self) -> dict[str, dict[str, float | None]]:
        delay_s = np.array([np.median(delays) if len(delays) else np.nan for delays in self.delays_s])
        columns = self._metrics(self.tallies, delay_s)
        return {video: _row(columns, index) for index, video in enumerate(self.videos)}

    @cached_property
    def per_phase(self) -> dict[str, dict[str, float | None]]:
        means = ratio(self.tallies.by_phase.sum(0), self.tallies.by_phase_known.sum(0))
        columns = dict(zip(PHASE_METRICS, means, strict=True))
        return {phase: _row(columns, index) for index, phase in enumerate(self.phases)}

    def resampled(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        """The summary for each row of `counts` (draws, videos), which says how often each video is taken."""
        totals = Tally(*(np.tensordot(counts, field, 1) for field in self.tallies))
        delays_s = np.concatenate(self.delays_s)
        owners = np.repeat(np.arange(len(self.videos)), [len(delays) for delays in self.delays_s])
        drawn = (np.repeat(delays_s, row[owners]) for row in counts.astype(np.int64))
        return self._metrics(totals, np.array([np.median(d) if len(d) else np.nan for d in drawn]))

    def _metrics(self, total: Tally, delay_s: np.ndarray) -> dict[str, np.ndarray]:
        if PROTOCOLS[self.protocol].phases_last:
            means = _mean_of_known(ratio(total.by_phase, total.by_phase_known))
        else:
            means = ratio(total.phase_mean, total.phase_mean_known)
        overlap_f1 = 2 * total.overlap_hits.T / (total.true_segments + total.predicted_segments)
        false_switches = total.predicted_segments - total.videos - total.announced_changes
        return {
            "accuracy": total.accuracy / total.videos,
            **dict(zip(PHASE_METRICS, means.T, strict=True)),
            "edit": total.edit / total.videos,
            **{f"f1_at_{k}": values for k, values in zip(OVERLAPS, overlap_f1, strict=True)},
            "false_switches_per_hour": false_switches / total.hours,
            "delay_s": delay_s,
            "missed_changes": 1 - ratio(total.announced_changes, total.true_segments - total.videos),
            "ece": ratio(np.abs(total.overconfidence).sum(-1), total.confident_samples),
        }


def score(
    truths: Mapping[str, np.ndarray],
    predictions: Mapping[str, np.ndarray],
    phases: Sequence[str],
    protocol: str = "strict",
    fps: float | Mapping[str, float] = 1.0,
    confidences: Mapping[str, np.ndarray] | None = None,
) -> Scores:
    """Score each video of `truths`. Arrays hold one index into `phases` per sample, on the same grid.

    Samples whose truth is `UNLABELLED` are left out, and so are videos that have no others. A prediction that
    is `UNLABELLED` is no answer, and counts as an error. `confidences` are those of the predicted phases; the
    calibration error is over the samples whose confidence is not NaN.
    """
    judge = find_protocol(protocol, phases).judge
    videos, tallies, all_delays_s = [], [], []
    confusion = np.zeros((len(phases), len(phases)), np.int64)
    for video, whole_truth in truths.items():
        labelled = np.flatnonzero(np.asarray(whole_truth) != UNLABELLED)
        if not len(labelled):
            continue
        if video not in predictions:
            raise SurglakeError(f"{video} has labels but no predictions")
        if len(predictions[video]) != len(whole_truth):
            raise SurglakeError(
                f"{video} has {len(predictions[video])} predictions for {len(whole_truth)} samples of truth"
            )
        truth, predicted = (np.asarray(ids, np.int64)[labelled] for ids in (whole_truth, predictions[video]))
        if min(truth.min(), predicted.min()) < UNLABELLED or max(truth.max(), predicted.max()) >= len(phases):
            raise SurglakeError(f"{video} has phase ids outside 0 to {len(phases) - 1} on labelled samples")
        rate = fps[video] if isinstance(fps, Mapping) else fps
        accuracy, by_phase = judge(truth, predicted, phases, rate)
        phase_mean = _mean_of_known(by_phase)
        true_runs, predicted_runs = Runs.of(truth), Runs.of(predicted)
        delays_s = change_delays(true_runs, predicted_runs, labelled / rate)
        confidence = None if confidences is None else np.asarray(confidences[video], np.float64)[labelled]
        confident_samples, overconfidence = _overconfidence(confidence, truth == predicted)
        videos.append(video)
        all_delays_s.append(delays_s)
        confusion += confusion_matrix(truth, predicted, len(phases))
        tallies.append(
            {
                "videos": 1,
                "samples": len(truth),
                "hours": len(truth) / rate / 3600,
                "accuracy": accuracy,
                "edit": edit_score(true_runs, predicted_runs),
                "by_phase": np.nan_to_num(by_phase),
                "by_phase_known": ~np.isnan(by_phase),
                "phase_mean": np.nan_to_num(phase_mean),
                "phase_mean_known": ~np.isnan(phase_mean),
                "true_segments": len(true_runs.ids),
                "predicted_segments": len(predicted_runs.ids),
                "overlap_hits": overlap_hits(true_runs, predicted_runs),
                "announced_changes": len(delays_s),
                "unanswered": np.count_nonzero(predicted == UNLABELLED),
                "confident_samples": confident_samples,
                "overconfidence": overconfidence,
            }
        )
    if not videos:
        raise SurglakeError("There is nothing to score: none of these videos has a labelled sample")
    stacked = Tally(*(np.array([tally[name] for tally in tallies], np.float64) for name in Tally._fields))
    return Scores(protocol, tuple(phases), tuple(videos), confusion, stacked, tuple(all_delays_s))


def _overconfidence(confidence: np.ndarray | None, right: np.ndarray) -> tuple[int, np.ndarray]:
    """How many samples have a confidence, and `Tally.overconfidence` of those."""
    if confidence is None:
        return 0, np.zeros(CALIBRATION_BINS)
    confidence, right = confidence[~np.isnan(confidence)], right[~np.isnan(confidence)]
    bins = np.clip(np.ceil(confidence * CALIBRATION_BINS).astype(np.int64) - 1, 0, CALIBRATION_BINS - 1)
    return len(confidence), np.bincount(bins, confidence - right, CALIBRATION_BINS)


def _mean_of_known(values: np.ndarray) -> np.ndarray:
    return ratio(np.nansum(values, -1), (~np.isnan(values)).sum(-1))


def defined(value: float) -> float | None:
    """None in place of NaN, which JSON cannot hold."""
    return None if np.isnan(value) else float(value)


def _row(columns: Mapping[str, np.ndarray], index: int) -> dict[str, float | None]:
    return {name: defined(values[index]) for name, values in columns.items()}
