"""The page's questions that take seconds of Python, and so would hold up live frames in the gateway."""

import json
from collections.abc import Awaitable, Callable
from typing import Any, Literal

from surglake.lake import Lake
from surglake_serving.review.library import Library
from surglake_serving.review.surgery import Surgeries

Question = Literal["videos", "overview", "durations", "compare", "why"]
LookUp = Callable[..., Awaitable[str]]
"""`Lookups.answer`, run in another process if this one answers frames."""


class Lookups:
    def __init__(self, lake: Lake) -> None:
        library = Library(lake)
        self._ways: dict[Question, Callable[..., Any]] = {
            "videos": library.videos,
            "overview": library.overview,
            "durations": library.durations,
            "compare": library.compare,
            "why": Surgeries(lake).why,
        }

    def answer(self, question: Question, *arguments: Any) -> str:
        """As JSON: writing out a large library is slow too."""
        return json.dumps(self._ways[question](*arguments), allow_nan=False, separators=(",", ":"))
