"""Which videos an evaluation covers. None is left out without a word."""

import shlex
from collections.abc import Container, Mapping, Sequence

from surglake.lake import Lake
from surglake.scoring.result import listed
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import Video

SPLITS = ("test", "val", "train", "all")


class NothingToScore(SurglakeError):
    def __init__(self, lake: Lake, dataset: str, split: str, truth: str) -> None:
        advice = "" if split == "all" else ": choose another with the option `split`, or `all`"
        if failed := failed_at_ingest(lake, dataset, split):
            advice = f". {_ingest_problem(failed)}"
        super().__init__(f"No video of {dataset} in split {split} has {truth}{advice}")


def videos_of(lake: Lake, dataset: str, split: str, status: str = "ready") -> list[Video]:
    if split not in SPLITS:
        raise UsageError(f"There is no split {split!r} (splits: {', '.join(SPLITS)})")
    return lake.videos(lake.dataset(dataset).dataset, None if split == "all" else split, status)


def failed_at_ingest(lake: Lake, dataset: str, split: str) -> list[str]:
    """But for spare copies of videos that did load, which are in no split."""
    loaded = {video.content_hash for video in lake.videos(dataset)}
    failed = videos_of(lake, dataset, split, "failed")
    return [video.video_id for video in failed if video.split or video.content_hash not in loaded]


def covered(
    wanted: Sequence[str],
    failed: Sequence[str],
    answered: Mapping[str, Container[str]],
    remedy: Sequence[str],
) -> tuple[list[str], list[str], list[str]]:
    """The videos that every model has answered; the others, with those that `failed` to load; and why."""
    gaps = {model: [video for video in wanted if video not in found] for model, found in answered.items()}
    unscored = {*failed, *(video for missing in gaps.values() for video in missing)}
    problems = [
        f"{model} has no current predictions for {listed(missing)}: "
        f"run `{shlex.join(['surglake', *remedy, '--model', model])}`."
        for model, missing in gaps.items()
        if missing
    ]
    if failed:
        problems.append(_ingest_problem(failed))
    scored = [video for video in wanted if video not in unscored]
    if not scored:
        raise SurglakeError(" ".join(problems))
    if unscored:
        problems.append(f"Only {len(scored)} of the {len(scored) + len(unscored)} videos are scored.")
    return scored, sorted(unscored), problems


def _ingest_problem(failed: Sequence[str]) -> str:
    return f"Ingest failed on {listed(failed)}: `surglake status` says why."
