"""What the nodes of the joined Ray have, and who holds it. Ray's state API would need its dashboard."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

NODE_LABEL = "ray.io/node-id"


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    cpus: float
    gpus: float
    free_cpus: float
    free_gpus: float
    group: str = ""
    """Its node type under KubeRay or the cluster launcher. One started by hand has none."""


@dataclass(frozen=True)
class Holding:
    """What an actor, or a bundle of a placement group, keeps until it ends. Tasks are not listed."""

    id: str
    job: str
    name: str
    node: str
    cpus: float
    gpus: float
    card: int | None = None
    """Of a share of one GPU."""

    @property
    def is_replica(self) -> bool:
        return self.name.startswith("ServeReplica:")


@dataclass
class Space:
    """Room on one node. A share of a GPU must fit on a single card."""

    cpus: float
    cards: list[float] = field(default_factory=list)

    @classmethod
    def of(cls, cpus: float, gpus: float, shares: Mapping[int, float] | None = None) -> "Space":
        """`gpus` is the sum of what is free, and `shares` says what is taken of each divided card."""
        parts = [1 - taken for taken in (shares or {}).values()]
        whole, rest = divmod(round(max(gpus - sum(parts), 0), 4), 1)
        return cls(cpus, [part for part in (*parts, rest, *[1.0] * int(whole)) if part > 0])

    def take(self, cpus: float, gpus: float) -> bool:
        """As Ray does, a share goes on the fullest card that holds it."""
        card = min((left for left in self.cards if round(left - gpus, 4) >= 0), default=None)
        if round(self.cpus - cpus, 4) < 0 or (gpus and card is None):
            return False
        self.cpus -= cpus
        if gpus and card is not None:
            self.cards[self.cards.index(card)] -= gpus
        return True


def live_nodes() -> list[Node]:
    from ray.autoscaler.v2.sdk import get_cluster_resource_state
    from ray.core.generated.autoscaler_pb2 import NodeStatus

    return [
        Node(
            node.node_id.hex(),
            node.node_ip_address,
            cpus=node.total_resources.get("CPU", 0),
            gpus=node.total_resources.get("GPU", 0),
            free_cpus=node.available_resources.get("CPU", 0),
            free_gpus=node.available_resources.get("GPU", 0),
            group=node.ray_node_type_name,
        )
        for node in get_cluster_resource_state(gcs()).node_states
        if node.status in (NodeStatus.RUNNING, NodeStatus.IDLE)
    ]


def holdings() -> list[Holding]:
    return [held for held in (*_of_actors(), *_of_placement_groups()) if held.cpus or held.gpus]


def divided_cards(held: list[Holding]) -> dict[str, dict[int, float]]:
    """By node, how much is taken of each card that is held in shares."""
    shares: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for holding in held:
        if holding.card is not None:
            shares[holding.node][holding.card] += holding.gpus
    return shares


def job_commands() -> dict[str, str]:
    return {job["JobID"]: job["Entrypoint"] for job in _state().job_table()}


def gcs() -> Any:
    import ray

    return ray._private.worker.global_worker.gcs_client


def _state() -> Any:
    from ray._private.state import state

    return state


def _of_actors() -> Iterator[Holding]:
    from ray.core.generated.gcs_pb2 import ActorTableData

    tables = _state()._connect_and_get_accessor()
    # One that is loading its model in `__init__` is not yet alive, but has its worker and resources.
    for state in ("ALIVE", "PENDING_CREATION", "RESTARTING"):
        for actor in map(ActorTableData.FromString, tables.get_actor_table(None, state)):
            if actor.address.worker_id and not actor.placement_group_id.strip(b"\xff"):
                cpus, gpus = (actor.required_resources.get(name, 0) for name in ("CPU", "GPU"))
                cards = [
                    i.index for got in actor.resource_mapping if got.name == "GPU" for i in got.resource_ids
                ]
                who = actor.actor_id.hex(), actor.job_id.hex(), actor.class_name
                card = cards[0] if cards and gpus < 1 else None
                yield Holding(*who, actor.address.node_id.hex(), cpus, gpus, card)


def _of_placement_groups() -> Iterator[Holding]:
    from ray.core.generated.gcs_pb2 import PlacementGroupTableData

    for group in map(
        PlacementGroupTableData.FromString, _state()._connect_and_get_accessor().get_placement_group_table()
    ):
        for bundle in group.bundles if group.state in (group.CREATED, group.RESCHEDULING) else ():
            where = group.placement_group_id.hex(), group.creator_job_id.hex(), "", bundle.node_id.hex()
            yield Holding(*where, bundle.unit_resources.get("CPU", 0), bundle.unit_resources.get("GPU", 0))
