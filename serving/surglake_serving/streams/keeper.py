"""The copies of one owner's streams, in the memory of another process. It never looks inside them."""

import os
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple


class Arrival(NamedTuple):
    frame: bytes
    time_s: float
    """On its sender's clock."""
    offset_s: float


class Copy(NamedTuple):
    head: bytes
    pages: dict[int, bytes]
    arrivals: list[Arrival]
    """The frames that came after this state, in order."""


class Keeper:
    def __init__(self) -> None:
        self._copies: dict[str, Copy] = {}

    def save(
        self, stream_id: str, head: bytes, pages: Mapping[int, bytes], arrivals: Sequence[Arrival]
    ) -> None:
        """`pages` are added to those that it has."""
        earlier = self._copies[stream_id].pages if stream_id in self._copies else {}
        self._copies[stream_id] = Copy(head, {**earlier, **pages}, list(arrivals))

    def note(self, stream_id: str, arrival: Arrival) -> None:
        self._copies[stream_id].arrivals.append(arrival)

    def keep_only(self, stream_ids: Collection[str]) -> None:
        self._copies = {key: copy for key, copy in self._copies.items() if key in stream_ids}

    def copies(self) -> dict[str, Copy]:
        return self._copies


class KeeperActor:
    """It outlives every deployment. Left with no owner, it ends when its streams would have expired."""

    def __init__(self, idle_timeout_s: float) -> None:
        self._keeper, self._called_at = Keeper(), time.monotonic()
        threading.Thread(target=self._end_when_idle, args=(idle_timeout_s,), daemon=True).start()

    def call(self, method: str, *arguments: Any) -> Any:
        self._called_at = time.monotonic()
        return getattr(self._keeper, method)(*arguments)

    def _end_when_idle(self, timeout_s: float) -> None:
        while (left_s := self._called_at + timeout_s - time.monotonic()) > 0:
            time.sleep(left_s)
        os._exit(0)
