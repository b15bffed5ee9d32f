"""Streams divided among several owners, each of which runs a `Service`. A stream's id names its owner."""

import asyncio
import random
import zlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from surglake_schemas.http import Graph, NewStream, Refusal, StreamDetail, StreamSummary
from surglake_serving.metrics import summed
from surglake_serving.operations import Operations

_HEAD = "node:__internal_head__"
_NODE_ID = "ray.io/node-id"
_PLACE_DIGITS = 4
_OF_ONE_STREAM = (
    "close_stream",
    "push_frame",
    "stream_detail",
    "phase_changes",
    "newest_frame",
    "explain_stream",
)


@dataclass(frozen=True)
class Shard:
    """The first also runs the analyses, and expires what is old."""

    number: int = 0
    count: int = 1

    def owns(self, stream_id: str) -> bool:
        return _owner_of(stream_id, self.count) == self.number


def placed(stream_id: str, record_as: str | None) -> str:
    """All the ids of one recording begin alike, so that a new sender reaches the owner that has it."""
    if record_as is None:
        return stream_id
    return f"{zlib.crc32(record_as.encode()):08x}"[:_PLACE_DIGITS] + stream_id[_PLACE_DIGITS:]


def _owner_of(stream_id: str, count: int) -> int:
    return zlib.crc32(stream_id[:_PLACE_DIGITS].encode(errors="replace")) % count


def home_nodes(nodes: Sequence[Mapping[str, Any]]) -> list[str]:
    """Where frames may be held: never on the head, if there is any other node.

    A GPU node comes last, since an actor would keep the autoscaler from giving it back.
    """
    alive = {node["NodeID"]: node["Resources"] for node in nodes if node["Alive"]}
    workers = [node_id for node_id, resources in alive.items() if _HEAD not in resources]
    without_gpus = [node_id for node_id in workers if not alive[node_id].get("GPU")]
    return sorted(without_gpus or workers or alive)


def placement(nodes: Sequence[Mapping[str, Any]], place: int) -> dict[str, Any]:
    """An actor's options, for one of the `home_nodes` in turn. If that has just died, any other home will do.

    Ray ignores a soft node affinity for an actor that reserves nothing, and picks any node, even the head.
    """
    homes = home_nodes(nodes)
    others = ",".join(node["NodeID"] for node in nodes if node["NodeID"] not in homes)
    return {
        "label_selector": {_NODE_ID: homes[place % len(homes)]},
        "fallback_strategy": [{"label_selector": {_NODE_ID: f"!in({others})"} if others else {}}],
    }


def too_many_streams(limit: int) -> Refusal:
    return Refusal(429, f"The limit of {limit} open streams is reached")


def as_one(owners: Sequence[Operations], max_streams: int) -> Operations:
    def of_its_owner(name: str) -> Callable[..., Awaitable[Any]]:
        return lambda stream_id, *more: getattr(owners[_owner_of(stream_id, len(owners))], name)(
            stream_id, *more
        )

    async def of_all(name: str) -> list[Any]:
        return await asyncio.gather(*(getattr(owner, name)() for owner in owners))

    async def start() -> None:
        await of_all("start")

    async def stop() -> None:
        await of_all("stop")

    async def metrics() -> bytes:
        return summed(await of_all("metrics"))

    async def summaries() -> list[StreamSummary]:
        return [summary for own in await of_all("stream_summaries") for summary in own]

    async def open_stream(stream_id: str, request: NewStream) -> StreamDetail:
        running = await summaries()
        takes_over = request.record_as is not None and any(s.record_as == request.record_as for s in running)
        if len(running) >= max_streams and not takes_over:
            raise too_many_streams(max_streams)
        return await owners[_owner_of(stream_id, len(owners))].open_stream(stream_id, request)

    async def graph_of_image(model: str | None, image: bytes) -> Graph:
        return await random.choice(owners).graph_of_image(model, image)

    return replace(
        owners[0],
        **{name: of_its_owner(name) for name in _OF_ONE_STREAM},
        start=start,
        stop=stop,
        metrics=metrics,
        stream_summaries=summaries,
        open_stream=open_stream,
        graph_of_image=graph_of_image,
    )
