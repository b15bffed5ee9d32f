"""Python has no exit code, so a call that had to leave videos out raises once the others are done."""

from collections.abc import Sequence
from typing import Any

from surglake_schemas.errors import SurglakeError

_SHOWN = 5


class VideosFailed(SurglakeError):
    """Some videos failed. The work on all the others is done, and is in the lake.

    Attributes:
        failures: One line for each failure, with the video and the cause.
        report: What the call would have returned.
    """

    def __init__(self, failures: Sequence[str], report: Any) -> None:
        super().__init__(failures, report)
        self.failures, self.report = list(failures), report

    def __str__(self) -> str:
        more = [f"and {len(self.failures) - _SHOWN} more"] if len(self.failures) > _SHOWN else []
        lines = "".join(f"\n  {line}" for line in (*self.failures[:_SHOWN], *more))
        return f"Everything is done but for this (to go on without it, pass allow_failures=True):{lines}"
