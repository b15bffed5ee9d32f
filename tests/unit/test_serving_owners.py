"""Several owners and their keepers, in one process."""

import asyncio
import pickle
import random
import re
from collections import Counter

import pytest
from prometheus_client.parser import text_string_to_metric_families

from surglake import load_model
from surglake.upkeep.erasure import erase
from surglake.upkeep.patient import find_patient
from surglake_schemas.errors import UsageError
from surglake_schemas.http import NewStream, Refusal
from surglake_serving.shards import Shard, as_one, home_nodes, placed
from surglake_serving.streams import copies as copies_module
from surglake_serving.streams import recorder
from surglake_serving.streams.copies import Copies
from surglake_serving.streams.keeper import Keeper
from tests.lake_contents import holding
from tests.local_server import local_service
from tests.served import copy_of, jpegs_of


@pytest.fixture(scope="module")
def jpegs(phantom_folder):
    return jpegs_of(phantom_folder / "videos" / "eye05.mp4")


class Keepers:
    """One keeper at a time, which hears only from the newest owner."""

    def __init__(self):
        self.keeper, self.calls, self.is_stuck, self._owner = Keeper(), [], False, None

    async def new_owner(self, lake, **options):
        def find():
            keeper = self.keeper

            def send(method, *arguments):
                reply = asyncio.get_running_loop().create_future()
                if keeper is not self.keeper or self._owner is not owner:
                    reply.set_exception(ChildProcessError())
                elif not self.is_stuck:
                    self.calls.append((method, len(sent := pickle.dumps(arguments))))
                    reply.set_result(getattr(keeper, method)(*pickle.loads(sent)))
                return reply

            return send

        self._owner = owner = object()
        self.copies = Copies(find, pickle.loads(pickle.dumps(self.keeper.copies())))
        streams = local_service(lake, self.copies, **options)[0].streams
        await streams.replay()
        return streams


@pytest.mark.parametrize("model", ["phases", "graph"])
def test_owners_and_keepers_may_die_between_any_frames(phantom_lake, jpegs, model, monkeypatch):
    keepers, alone, chance = Keepers(), load_model(model, phantom_lake).stream(), random.Random(0)
    times_s = [0, 0.5, 1.2, 1.2, 2, 3, 200, 200.7, 201.1, 202, 203, 400, 401]

    async def scenario():
        streams = await keepers.new_owner(phantom_lake)
        await streams.open("a", NewStream(model=model))
        for number, time_s in enumerate(times_s):
            monkeypatch.setattr(copies_module, "STATE_AFTER_S", chance.choice([0, 1000]))
            answer = await streams.push("a", jpegs[4 * number], time_s)
            assert answer.probabilities == alone.push(jpegs[4 * number], time_s).probabilities
            await asyncio.sleep(0.001)
            if number % 4 == 3:
                keepers.keeper = Keeper()
                for _ in range(2):  # Once to find it dead, and once to replace it.
                    await keepers.copies.watch()
                    await asyncio.sleep(0)
            if chance.random() < 0.6:
                streams = await keepers.new_owner(phantom_lake)
        assert (await streams.detail("a")).segments[-1].end_s == 402
        await streams.close("a")

    asyncio.run(scenario())
    assert not keepers.keeper.copies()


def test_state_follows_the_answer_and_its_cost_does_not_grow(phantom_lake, jpegs, monkeypatch):
    keepers = Keepers()

    async def scenario():
        streams = await keepers.new_owner(phantom_lake)
        await streams.open("a", NewStream(model="phases"))
        monkeypatch.setattr(copies_module, "STATE_AFTER_S", 0.01)
        for time_s in (0, 200, 600, 601, 602):
            keepers.calls.clear()
            await streams.push("a", jpegs[0], time_s)
            assert [method for method, _ in keepers.calls] == ["note"]
            await asyncio.sleep(0.02)
            [_, (method, size)], copy = keepers.calls, keepers.keeper.copies()["a"]
            assert method == "save" and not copy.arrivals
        assert len(copy.pages) > 2 and size < len(copy.head) + 4500

    asyncio.run(scenario())


def test_a_frame_that_failed_is_not_run_again_and_a_stuck_keeper_delays_one_frame(
    phantom_lake, jpegs, monkeypatch
):
    keepers, faults = Keepers(), []

    def fail(*_):
        if faults:
            raise faults.pop()

    async def scenario():
        streams = await keepers.new_owner(phantom_lake, before_call=fail)
        await streams.open("a", NewStream(model="phases"))
        await streams.push("a", jpegs[0], 0)
        faults.append(UsageError("Not this one"))
        with pytest.raises(UsageError):
            await streams.push("a", jpegs[1], 1)
        streams = await keepers.new_owner(phantom_lake)
        assert (await streams.detail("a")).last_frame_s == 0
        keepers.is_stuck = True
        for time_s, patience_s in ((1, 0.01), (2, 1000)):
            monkeypatch.setattr(copies_module, "_PATIENCE_S", patience_s)
            assert (await asyncio.wait_for(streams.push("a", jpegs[time_s], time_s), 60)).accepted

    asyncio.run(scenario())


@pytest.mark.parametrize("owner_dies", [False, True])
def test_a_keepers_copy_brings_no_erased_recording_back(phantom_lake, jpegs, tmp_path, owner_dies):
    lake, keepers = copy_of(phantom_lake, tmp_path), Keepers()

    async def scenario():
        streams = await keepers.new_owner(lake)
        await streams.open("a", NewStream(model="phases", record_as="Doe-left", patient="4471902"))
        await streams.push("a", jpegs[0], 0)
        assert erase(lake, find_patient(lake, "4471902")).receipt.recordings == 1
        streams = await keepers.new_owner(lake) if owner_dies else streams
        await streams.recorder.record_all()
        assert (await streams.push("a", jpegs[1], 1)).accepted
        assert not re.search(b"Doe-left|4471902", pickle.dumps(keepers.keeper.copies()))
        await streams.close("a")

    asyncio.run(scenario())
    assert holding(lake, "Doe-left", "4471902") == []


def test_three_owners_answer_as_one_server(phantom_lake, jpegs, tmp_path, monkeypatch):
    lake, chance = copy_of(phantom_lake, tmp_path), random.Random(0)
    monkeypatch.setattr(recorder, "QUIET_S", -1)

    def new_owners():
        return [local_service(lake, shard=Shard(n, 3), models=["phases"])[0] for n in range(3)]

    async def scenario():
        owners = new_owners()
        server = as_one([owner.operations() for owner in owners], max_streams=12)

        async def opened(name):
            return await server.open_stream(
                placed(chance.randbytes(16).hex(), name), NewStream(record_as=name)
            )

        streams = [await opened(f"case-{n}" if n < 4 else None) for n in range(12)]
        for stream in streams:
            await server.push_frame(stream.id, jpegs[0], 0)
        assert all([await owner.streams.summaries() for owner in owners])
        with pytest.raises(Refusal, match="limit of 12"):
            await opened(None)
        successors = [await opened(f"case-{n}") for n in range(4)]
        assert all(stream.last_frame_s == 0 for stream in successors)
        assert {s.id for s in await server.stream_summaries()} == {s.id for s in successors + streams[4:]}

        totals = Counter()
        for family in text_string_to_metric_families((await server.metrics()).decode()):
            totals.update({(s.name, s.labels.get("outcome")): s.value for s in family.samples})
        assert totals["surglake_streams", None] == totals["surglake_frames_total", "sampled"] == 12
        assert totals["surglake_sample_seconds_count", None] == 12

        await server.stop()
        restored = []
        for owner in new_owners():
            await owner.streams.recorder.restore()
            restored += [summary.id for summary in await owner.streams.summaries()]
        assert sorted(restored) == sorted(stream.id for stream in successors)

    asyncio.run(scenario())


def test_frames_are_held_off_the_head_and_off_gpu_nodes_where_there_is_a_choice():
    def node(name, alive=True, **resources):
        return {"NodeID": name, "Alive": alive, "Resources": resources}

    head, gpu = node("head", CPU=8, **{"node:__internal_head__": 1}), node("gpu", GPU=1)
    assert home_nodes([head, node("dead", False)]) == ["head"]
    assert home_nodes([head, gpu]) == ["gpu"]
    assert home_nodes([head, gpu, node("b"), node("a")]) == ["a", "b"]
