"""Which videos an evaluation covers. None is left out without a word."""

import shlex
from collections.abc import Container, Mapping, Sequence

from surglake.lake import Lake
from surglake.scoring.result import listed
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import Video

SPLITS = ("test", "val", "train", "all")


class NothingToScore(SurglakeError):
    def __init__(self, dataset: str, split: str, truth: str) -> None:
        advice = "" if split == "all" else ": choose another with --split, or --split all"
        super().__init__(f"No video of {dataset} in split {split} has {truth}{advice}")


def videos_of(lake: Lake, dataset: str, split: str) -> list[Video]:
    if split not in SPLITS:
        raise UsageError(f"There is no split {split!r} (splits: {', '.join(SPLITS)})")
    return lake.videos(lake.dataset(dataset).dataset, None if split == "all" else split)


def covered(
    wanted: Sequence[str], answered: Mapping[str, Container[str]], remedy: Sequence[str]
) -> tuple[list[str], list[str], list[str]]:
    """The videos that every model has answered, the others, and a warning for each model that has gaps."""
    gaps = {model: [video for video in wanted if video not in found] for model, found in answered.items()}
    unscored = {video for missing in gaps.values() for video in missing}
    problems = [
        f"{model} has no current predictions for {listed(missing)}: "
        f"run `{shlex.join(['surglake', *remedy, '--model', model])}`."
        for model, missing in gaps.items()
        if missing
    ]
    if len(unscored) == len(wanted):
        raise SurglakeError(" ".join(problems))
    if unscored:
        problems.append(
            f"Only {len(wanted) - len(unscored)} of the {len(wanted)} labelled videos are scored."
        )
    return [v for v in wanted if v not in unscored], [v for v in wanted if v in unscored], problems
