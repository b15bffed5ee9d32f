"""The owner of the streams, with no HTTP and no Ray."""

import asyncio
import threading
from collections import Counter

import pytest

from surglake_schemas.errors import UsageError
from surglake_schemas.http import NewStream, Refusal
from surglake_serving.stages.batching import Batcher
from tests.local_server import local_service
from tests.served import assert_agree, copy_of, jpegs_of, predicted


@pytest.fixture(scope="module")
def video(phantom_folder):
    return phantom_folder / "videos" / "eye05.mp4"


def streams_of(lake, **options):
    return local_service(lake, **options)[0].streams


def test_a_lone_item_goes_at_once_and_a_bad_one_fails_alone():
    batches = []

    async def invert(items):
        batches.append(items)
        await asyncio.sleep(0)
        return [1 / item for item in items]

    async def scenario():
        batcher = Batcher(invert, 3, 1)
        assert await batcher.submit(2) == 0.5
        return await asyncio.gather(*map(batcher.submit, [1, 2, 4, 5, 0]), return_exceptions=True)

    *good, bad = asyncio.run(scenario())
    assert good == [1, 0.5, 0.25, 0.2] and isinstance(bad, ZeroDivisionError)
    assert batches == [[2], [1, 2, 4], [5, 0], [5], [0]]


def test_only_full_batches_go_beyond_the_usual_number():
    batches = []

    async def scenario():
        async def run(items):
            batches.append(items)
            await released.wait()
            return items

        batcher, released, waiting = Batcher(run, 3, 1), asyncio.Event(), []
        for item in range(9):
            waiting.append(asyncio.create_task(batcher.submit(item)))
            await asyncio.sleep(0.001)
        assert batches == [[0], [1, 2, 3], [4, 5, 6]]
        released.set()
        assert await asyncio.gather(*waiting) == list(range(9))

    asyncio.run(scenario())


def test_a_fast_camera_costs_no_extra_inference_and_a_retry_counts_once(phantom_lake, video):
    jpegs, calls = jpegs_of(video), Counter()
    streams = streams_of(phantom_lake, before_call=lambda stage, method, *_: calls.update([method]))

    async def scenario():
        await streams.open("a", NewStream(model="phases"))
        answers = {}
        for number in range(int(len(jpegs) * 29.97)):
            # The frame on screen at k seconds is the last before it.
            time_s = number / 29.97
            frame = jpegs[min(int(time_s + 1 / 29.97), len(jpegs) - 1)]
            first, retried = await asyncio.gather(*(streams.push("a", frame, time_s) for _ in range(2)))
            assert first.accepted and retried == first.model_copy(update={"accepted": False})
            answers[first.frame_index] = first.model_dump()
        return list(answers.values())

    assert_agree(asyncio.run(scenario()), predicted(phantom_lake, "phases", video))
    assert calls["features"] == calls["step"] == len(jpegs)


def test_a_watcher_waits_for_a_change_or_the_end_and_misses_none_inside_a_gap(phantom_lake, video):
    jpegs, streams = jpegs_of(video), streams_of(phantom_lake)

    async def scenario():
        await streams.open("a", NewStream(model="phases"))
        assert await streams.changes("a", -1, 0.01) == []
        # Each frame settles two samples. Over a longer gap its picture would count as frozen.
        for time_s in [0, *(second + 0.5 for second in range(0, 40, 2))]:
            answer = await streams.push("a", jpegs[int(time_s)], time_s)
        changes, segments = await streams.changes("a", -1, 0), (await streams.detail("a")).segments
        assert [(c.time_s, c.phase) for c in changes] == [(s.start_s, s.phase) for s in segments]
        assert answer.since_s == changes[-1].time_s and any(change.time_s % 2 for change in changes)
        waiting = asyncio.create_task(streams.changes("a", answer.since_s, 1000))
        await asyncio.sleep(0.01)
        assert not waiting.done()
        await streams.close("a")
        assert await asyncio.wait_for(waiting, 30) == []

    asyncio.run(scenario())


def test_work_that_a_replica_died_on_is_sent_again(phantom_lake, video):
    calls = Counter()

    def die_often(stage, method, *_):
        calls[stage] += 1
        if calls[stage] % 20 == 2:
            raise ChildProcessError

    async def scenario():
        streams = streams_of(phantom_lake, before_call=die_often)
        await streams.open("a", NewStream(model="graph"))
        return [(await streams.push("a", jpeg, t)).model_dump() for t, jpeg in enumerate(jpegs_of(video))]

    assert_agree(asyncio.run(scenario()), predicted(phantom_lake, "graph", video))


def test_a_full_queue_refuses_frames_and_new_streams_and_loses_nothing(phantom_lake, video):
    jpeg, flowing = jpegs_of(video)[0], threading.Event()
    streams = streams_of(phantom_lake, max_queued_frames=2, before_call=lambda *_: flowing.wait(30))

    async def scenario():
        flowing.set()
        for name in "abc":
            await streams.open(name, NewStream(model="phases"))
            await streams.push(name, jpeg, 0)
        flowing.clear()
        waiting = [asyncio.create_task(streams.push(name, jpeg, 1)) for name in "ab"]
        await asyncio.sleep(0)
        assert (await streams.push("c", jpeg, 0.5)).accepted
        for refused in (streams.push("c", jpeg, 1), streams.open("d", NewStream(model="phases"))):
            with pytest.raises(Refusal) as caught:
                await refused
            assert caught.value.status == 429
        flowing.set()
        answer, _ = await asyncio.gather(*waiting)
        assert (await streams.push("c", jpeg, 1)).probabilities == pytest.approx(
            answer.probabilities, abs=0.01
        )

    asyncio.run(scenario())


def test_a_stream_keeps_its_version_while_a_new_one_rolls_out(phantom_lake, video, tmp_path):
    lake = copy_of(phantom_lake, tmp_path)
    following, pinned = streams_of(lake, models=["phases"]), streams_of(lake, models=["phases@1"])

    async def scenario():
        await following.open("old", NewStream())
        first = lake.models.get("phases")
        lake.models.register(first.manifest.model_copy(update={"fingerprint": "new"}), first.read_weights())
        assert (await following.open("unpromoted", NewStream())).model == "phases@1"
        lake.models.promote("phases@2")
        assert (await following.open("new", NewStream())).model == "phases@2"
        assert (await pinned.open("new", NewStream(model="phases"))).model == "phases@1"
        answers = await asyncio.gather(*(following.push(n, jpegs_of(video)[0], 0) for n in ("old", "new")))
        assert [answer.model for answer in answers] == ["phases@1", "phases@2"]

    asyncio.run(scenario())


def test_a_fused_model_streams_and_an_offline_one_does_not(phantom_lake, video, tmp_path):
    from surglake.training.plan import Request, make_plan
    from surglake.training.runs import train

    lake, parents = (
        copy_of(phantom_lake, tmp_path),
        {"backbone": "phases-backbone", "segmenter": "graph-segmenter"},
    )
    train(lake, make_plan(lake, Request("tcn", "phantom", "fused", "tiny", {"input": "fused"}, parents)))
    train(
        lake,
        make_plan(lake, Request("tcn", "phantom", "later", "tiny", {"offline": True, "epochs": 1}, parents)),
    )

    async def scenario():
        streams = streams_of(lake)
        with pytest.raises(UsageError, match="cannot stream"):
            await streams.open("a", NewStream(model="later"))
        await streams.open("a", NewStream(model="fused"))
        return [(await streams.push("a", jpeg, t)).model_dump() for t, jpeg in enumerate(jpegs_of(video))]

    answers = asyncio.run(scenario())
    assert_agree(answers, predicted(lake, "fused", video))
    assert answers[0]["graph"]["nodes"]
