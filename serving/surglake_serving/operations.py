"""What a gateway can ask of a `Service`, in the same process or in another."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Self

from surglake.graphs.explanation import Explanation
from surglake_schemas.footage import Footage
from surglake_schemas.http import (
    Analysis,
    FrameAnswer,
    Graph,
    NewStream,
    PhaseChange,
    ServedModel,
    StreamDetail,
    StreamSummary,
)


@dataclass(frozen=True)
class Operations:
    start: Callable[[], Awaitable[None]]
    stop: Callable[[], Awaitable[None]]
    metrics: Callable[[], Awaitable[bytes]]
    models: Callable[[], Awaitable[list[ServedModel]]]
    look_up: Callable[..., Awaitable[Any]]

    open_stream: Callable[[str, NewStream], Awaitable[StreamDetail]]
    close_stream: Callable[[str], Awaitable[None]]
    push_frame: Callable[[str, bytes, float], Awaitable[FrameAnswer]]
    stream_summaries: Callable[[], Awaitable[list[StreamSummary]]]
    stream_detail: Callable[[str], Awaitable[StreamDetail]]
    phase_changes: Callable[[str, float, float], Awaitable[list[PhaseChange]]]
    newest_frame: Callable[[str], Awaitable[tuple[bytes, Footage | None]]]
    explain_stream: Callable[[str], Awaitable[Explanation]]
    graph_of_image: Callable[[str | None, bytes], Awaitable[Graph]]

    admit_analysis: Callable[[str | None, int], Awaitable[str]]
    begin_analysis: Callable[[str, str, str | None], Awaitable[Analysis]]
    forget_analysis: Callable[[str], Awaitable[None]]

    @classmethod
    def through(cls, call: Callable[..., Awaitable[Any]]) -> Self:
        """Each operation becomes `call(its_name, *arguments)`."""
        return cls(**{field.name: partial(call, field.name) for field in fields(cls)})
