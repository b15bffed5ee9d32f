"""The page's questions that take seconds of Python, and so would hold up live frames in the gateway."""

import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Literal

from surglake.lake import Lake
from surglake_serving.review.annotations import agreement_of
from surglake_serving.review.cases import Cases
from surglake_serving.review.library import Library
from surglake_serving.review.playback import Playback
from surglake_serving.review.queues import Queues
from surglake_serving.review.splits import consequences
from surglake_serving.review.surgery import Surgeries

Question = Literal[
    "videos",
    "overview",
    "durations",
    "compare",
    "why",
    "cohort",
    "report",
    "similar",
    "playback",
    "progress",
    "learning_curve",
    "suggestions",
    "tools_guess",
    "phases_guess",
    "agreement",
    "consequences",
]
LookUp = Callable[..., Awaitable[str]]
"""`Lookups.answer`, run in another process if this one answers frames."""


class Lookups:
    def __init__(self, lake: Lake) -> None:
        library, surgeries, queues = Library(lake), Surgeries(lake), Queues(lake)
        cases = Cases(lake, surgeries)
        self._ways: dict[Question, Callable[..., Any]] = {
            "videos": library.videos,
            "overview": library.overview,
            "durations": library.durations,
            "compare": library.compare,
            "why": surgeries.why,
            "cohort": cases.cohort,
            "report": cases.report,
            "similar": cases.similar,
            "playback": Playback(surgeries).frames,
            "progress": queues.progress,
            "learning_curve": queues.learning_curve,
            "suggestions": queues.suggestions,
            "tools_guess": queues.tools_guess,
            "phases_guess": surgeries.phases_guess,
            "agreement": partial(agreement_of, lake),
            "consequences": partial(consequences, lake),
        }

    def answer(self, question: Question, *arguments: Any) -> str:
        """As JSON: writing out a large library is slow too."""
        return json.dumps(self._ways[question](*arguments), allow_nan=False, separators=(",", ":"))
