"""Whether work fits on the cluster. Ray queues what does not, for ever and in silence."""

import logging
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from threading import Event, Thread

from surglake_jobs import autoscaler
from surglake_jobs.cluster import connect
from surglake_jobs.gpus import cluster_gpus, faulty_nodes
from surglake_jobs.nodes import Holding, Node, Space, divided_cards, holdings, job_commands, live_nodes
from surglake_schemas.errors import UsageError

_LOOK_EVERY_S = 1.0
_PATIENCE_S = 5.0
"""A worker that is starting or ending holds resources for a moment without being listed."""
MOST_CPUS_PER_WORKER = 16
_log = logging.getLogger("surglake")


@dataclass(frozen=True)
class Need:
    """The least that a job can run on: `count` processes at once, each with these CPUs and GPUs."""

    name: str
    """Of one process, such as `worker` or `features replica`."""
    count: int = 1
    cpus: float = 0
    gpus: float = 0
    """Up to one."""
    as_tasks: bool = False
    """Tasks take turns with those of other jobs, whereas actors wait for room of their own."""

    def __str__(self) -> str:
        each = _amounts(self.cpus, self.gpus)
        return f"{_counted(self.count, self.name)} with {each}{' each' if self.count > 1 else ''}"


@contextmanager
def room_for(who: str, *needs: Need, are_replicas: bool = False) -> Iterator[None]:
    """Around work that is given to Ray. Whenever it must wait, a warning says for what.

    The autoscaler is asked for any nodes that are lacking, and what can never fit is refused.
    Serve's replicas belong to the job that started Serve, so `are_replicas` says that new ones are ours.
    """
    import ray

    require_room(who, *needs)
    job, earlier, done = ray.get_runtime_context().get_job_id(), {held.id for held in holdings()}, Event()

    def is_ours(held: Holding) -> bool:
        return held.id not in earlier and (held.is_replica if are_replicas else held.job == job)

    watcher = Thread(target=_watch, args=(lambda: _wait_now(who, needs, is_ours), done), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join(_PATIENCE_S)


def check_room(who: str, *needs: Need) -> None:
    """As `room_for`, where Ray starts the work after we have returned. A wait is announced once, now."""
    require_room(who, *needs)
    if message := _wait_now(who, needs, lambda _: False):
        _log.warning(message)


def cpus_for_each(workers: int, gpus: float = 0) -> int:
    """The most CPUs that each worker can reserve, within reason, and still start as soon as with one."""
    nodes, held = live_nodes(), holdings()
    beside_servers = [holding for holding in held if holding.is_replica]
    # Every GPU of a node must still find CPUs beside it.
    fair = [int(node.cpus // node.gpus) for node in nodes if gpus and node.gpus]
    most = max(1, min([MOST_CPUS_PER_WORKER, *fair]))
    for spaces in (lambda: _free(nodes, held, []), lambda: _without(nodes, beside_servers)):
        for cpus in range(most, 0, -1):
            if not unplaced([Need("worker", workers, cpus, gpus)], spaces()):
                return cpus
    return 1


def unplaced(needs: Iterable[Need], spaces: Sequence[Space]) -> list[Need]:
    """What is left over once `spaces` are filled, largest first. GPU nodes are the last to get CPU work."""
    spaces, left = sorted(spaces, key=lambda space: len(space.cards)), []
    for need in sorted(needs, key=lambda need: (need.gpus, need.cpus), reverse=True):
        count = need.count
        for space in spaces:
            while count and space.take(need.cpus, need.gpus):
                count -= 1
        if count:
            left.append(replace(need, count=count))
    return left


def require_room(who: str, *needs: Need) -> None:
    """Return once the cluster is large enough, busy or not."""
    connect()
    wants_gpu = any(need.gpus for need in needs)
    if wants_gpu:
        cluster_gpus()  # Which leaves out the nodes whose cards do not work.
    if lacking := unplaced(needs, _without(live_nodes(), [])):
        autoscaler.add_nodes(
            [{"CPU": need.cpus, "GPU": need.gpus} for need in lacking for _ in range(need.count)],
            f"{who} is waiting for the autoscaler to add nodes for {_listed(lacking)}",
        )
        if wants_gpu:
            cluster_gpus()
        if unplaced(needs, _without(nodes := live_nodes(), [])):
            limit = ", and its autoscaler will add no more" if autoscaler.may_grow() else ""
            raise UsageError(
                f"{who} needs {_listed(needs)}, which can never fit: this cluster has "
                f"{_sizes(_without(nodes, []))}{limit}. Ask for less, or add nodes"
            )


def _watch(wait_now: Callable[[], str | None], done: Event) -> None:
    fitted_at, due = time.monotonic(), 0.0
    while not done.wait(_LOOK_EVERY_S):
        try:
            message, now = wait_now(), time.monotonic()
        except Exception:  # If the head is gone, the job itself will say so.
            _log.debug("The cluster's state cannot be read", exc_info=True)
            continue
        if message is None:
            fitted_at, due = now, 0.0
        elif now - fitted_at >= _PATIENCE_S and now >= due:
            _log.warning(message)
            due = now + autoscaler.REMINDER_S


def _wait_now(who: str, needs: Sequence[Need], is_ours: Callable[[Holding], bool]) -> str | None:
    """What the work is waiting for, if what is free and what it holds are too little."""
    nodes, held = live_nodes(), holdings()
    others = [holding for holding in held if not is_ours(holding)]
    if unplaced(needs, _without(nodes, [])):
        return (
            f"{who} is waiting for a node to join: it needs {_listed(needs)}, and the cluster now has "
            f"{_sizes(_without(nodes, []))}"
        )
    spaces = _free(nodes, others, [holding for holding in held if is_ours(holding)])
    if any(need.as_tasks for need in needs):
        for space, beside_actors in zip(spaces, _without(nodes, others), strict=True):
            space.cpus = beside_actors.cpus
    free = _amounts(sum(space.cpus for space in spaces), sum(sum(space.cards) for space in spaces))
    if not unplaced(needs, spaces):
        return None
    return f"{who} is waiting for room for {_listed(needs)}. It can have {free} now, and {_holders(others)}"


def _free(nodes: list[Node], others: list[Holding], ours: list[Holding]) -> list[Space]:
    """What Ray has not handed out, and what we hold already."""
    cpus, gpus, shares, faulty = *_by_node(ours), divided_cards(others), faulty_nodes()
    return [
        Space.of(node.free_cpus + cpus[node.id], 0)
        if node.id in faulty
        else Space.of(node.free_cpus + cpus[node.id], node.free_gpus + gpus[node.id], shares[node.id])
        for node in nodes
    ]


def _without(nodes: list[Node], held: list[Holding]) -> list[Space]:
    """The room there would be if only these were running."""
    cpus, gpus = _by_node(held)
    idle = [replace(n, free_cpus=n.cpus - cpus[n.id], free_gpus=n.gpus - gpus[n.id]) for n in nodes]
    return _free(idle, held, [])


def _by_node(held: list[Holding]) -> tuple[dict[str, float], dict[str, float]]:
    cpus: dict[str, float] = defaultdict(float)
    gpus: dict[str, float] = defaultdict(float)
    for holding in held:
        cpus[holding.node] += holding.cpus
        gpus[holding.node] += holding.gpus
    return cpus, gpus


def _holders(held: list[Holding]) -> str:
    commands = job_commands()
    by_holder = defaultdict(list)
    for holding in held:
        # Only the command's first words: its arguments may be another user's business.
        command = re.search(r"surglake(?:_cli)? +([a-z]+)\b", commands.get(holding.job, ""))
        job = f"job {holding.job}{f' (surglake {command[1]})' if command else ''}"
        by_holder["a server" if holding.is_replica else job].append(holding)
    sums = {name: (sum(h.gpus for h in own), sum(h.cpus for h in own)) for name, own in by_holder.items()}
    largest = sorted(sums, key=sums.__getitem__, reverse=True)[:3]
    said = "; ".join(f"{name} holds {_amounts(*reversed(sums[name]))}" for name in largest)
    if any(holding.is_replica and holding.gpus for holding in held):
        said += ". A server keeps its GPUs until it stops, unless its stages have `gpus: 0`"
    return said or "tasks of other jobs hold the rest"


def _sizes(spaces: Sequence[Space]) -> str:
    alike = Counter(_amounts(space.cpus, len(space.cards)) for space in spaces if space.cpus or space.cards)
    return (
        ", ".join(f"{_counted(count, 'node')} with {size}" for size, count in alike.items()) or "no workers"
    )


def _listed(needs: Iterable[Need]) -> str:
    return ", ".join(str(need) for need in needs if need.count and (need.cpus or need.gpus))


def _amounts(cpus: float, gpus: float) -> str:
    named = [
        _counted(amount, unit) for amount, unit in ((gpus, "GPU"), (cpus, "CPU")) if round(amount, 3) > 0
    ]
    return " and ".join(named) or "nothing"


def _counted(amount: float, unit: str) -> str:
    return f"{round(amount, 3):g} {unit}{'s' if amount > 1 else ''}"
