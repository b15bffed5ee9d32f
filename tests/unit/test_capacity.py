"""Fitting work to a cluster that is described, not started."""

import itertools
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surglake_jobs import capacity
from surglake_jobs.capacity import Need, cpus_for_each, require_room, unplaced
from surglake_jobs.nodes import Holding, Node, Space
from surglake_schemas.errors import UsageError

WORKER = Need("worker", 1, 1, 1)


@pytest.fixture
def cluster(monkeypatch):
    """`cluster([(cpus, gpus), ...], *holdings)`. The nodes are n0, n1 and so on."""

    def describe(sizes, *held, tasks=0):
        nodes = []
        for number, (cpus, gpus) in enumerate(sizes):
            here = [holding for holding in held if holding.node == f"n{number}"]
            free = cpus - tasks - sum(h.cpus for h in here), gpus - sum(h.gpus for h in here)
            nodes.append(Node(f"n{number}", "", cpus, gpus, *free))
        monkeypatch.setattr(capacity, "live_nodes", lambda: nodes)
        monkeypatch.setattr(capacity.autoscaler, "live_nodes", lambda: nodes)
        monkeypatch.setattr(capacity, "holdings", lambda: list(held))

    monkeypatch.setattr(capacity, "connect", lambda: None)
    monkeypatch.setattr(capacity, "cluster_gpus", lambda: None)
    monkeypatch.setattr(capacity, "job_commands", lambda: {"02": "/bin/surglake train tcn --name secret"})
    return describe


def replica(card=0, gpus=0.25, cpus=0.05):
    return Holding(f"r{card}", "01", "ServeReplica:surglake:features", "n0", cpus, gpus, card)


def wait(*needs, ours=()):
    return capacity._wait_now("It", needs, lambda held: held in ours)


@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 2)), min_size=1, max_size=3),
    st.integers(1, 4),
    st.integers(1, 3),
    st.integers(0, 1),
)
def test_workers_fit_exactly_when_some_assignment_holds_them(sizes, count, cpus, gpus):
    fits = any(
        all(on.count(n) * cpus <= c and on.count(n) * gpus <= g for n, (c, g) in enumerate(sizes))
        for on in itertools.product(range(len(sizes)), repeat=count)
    )
    assert fits != bool(unplaced([Need("worker", count, cpus, gpus)], [Space.of(*size) for size in sizes]))


def test_shares_of_a_gpu_do_not_span_cards():
    assert not unplaced([Need("replica", 10, 0.1, 0.2)], [Space.of(1, 2)])
    assert unplaced([Need("replica", 3, 0, 0.6)], [Space.of(1, 2)]) == [Need("replica", 1, 0, 0.6)]


def test_what_can_never_fit_is_refused_and_what_is_merely_taken_is_not(cluster):
    cluster([(0, 0), (4, 1), (4, 1)], replace(replica(), node="n1"))
    require_room("It", replace(WORKER, count=2))
    with pytest.raises(
        UsageError, match=r"3 workers with 1 GPU and 1 CPU each.*never.*2 nodes with 1 GPU and 4"
    ):
        require_room("It", replace(WORKER, count=3))


def test_a_wait_names_what_is_needed_what_is_free_and_who_has_the_rest(cluster):
    cluster([(4, 2)], replica(), Holding("g", "02", "", "n0", 2, 1))
    assert wait(WORKER) == (
        "It is waiting for room for 1 worker with 1 GPU and 1 CPU. It can have 0.75 GPU and 1.95 CPUs now, "
        "and job 02 (surglake train) holds 1 GPU and 2 CPUs; a server holds 0.25 GPU and 0.05 CPU. "
        "A server keeps its GPUs until it stops, unless its stages have `gpus: 0`"
    )
    assert wait(Need("replica", 3, 0.05, 0.25)) is None


def test_the_remains_of_two_cards_are_not_a_whole_one(cluster):
    cluster([(4, 2)], replica(0), replica(1))
    assert "1.5 GPUs" in wait(WORKER)


def test_work_does_not_wait_for_what_it_holds_itself(cluster):
    cluster([(1, 1)], ours := Holding("g", "02", "", "n0", 1, 1))
    assert wait(WORKER, ours=[ours]) is None and wait(WORKER)


def test_tasks_take_turns_with_tasks_and_wait_only_for_actors(cluster):
    tasks = Need("task", cpus=1, as_tasks=True)
    cluster([(2, 0)], tasks=2)
    assert wait(tasks) is None and "tasks of other jobs" in wait(Need("worker", cpus=1))
    cluster([(2, 0)], Holding("g", "02", "", "n0", 2, 0))
    assert "job 02" in wait(tasks)


def test_the_loss_of_the_only_gpu_node_is_a_wait_for_a_node(cluster):
    cluster([(2, 0)])
    assert "waiting for a node to join" in wait(WORKER)


def test_workers_take_the_cpus_that_are_free_or_will_be_when_they_start(cluster):
    cluster([(32, 4)])
    assert (cpus_for_each(1, 1), cpus_for_each(1), cpus_for_each(5)) == (8, 16, 6)
    cluster([(8, 1)], replica(gpus=0, cpus=0.5), Holding("g", "02", "", "n0", 7, 1))
    assert cpus_for_each(1, 1) == 7, "It waits for the job in any case, and the server stays"
    cluster([(8, 0)], Holding("g", "02", "", "n0", 5, 0))
    assert cpus_for_each(1) == 3
