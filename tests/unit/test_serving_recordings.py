"""A recorded room, through crashes of its server and its sender, a second server, outages and erasure."""

import asyncio
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import httpx
import pytest

from surglake import load_model
from surglake.lake.layout import RECORDINGS
from surglake.storage import Location
from surglake.upkeep.erasure import erase
from surglake.upkeep.model_removal import remove_model
from surglake.upkeep.subject import find_subject
from surglake_schemas.errors import StorageError, SurglakeError
from surglake_schemas.http import NewStream, Refusal
from surglake_schemas.tables import PREDICTIONS
from surglake_serving import service
from surglake_serving.client import Client
from surglake_serving.client.sender import Sender
from surglake_serving.streams import recorder
from tests.local_server import local_server, local_service
from tests.served import copy_of, jpegs_of, predicted, wait_for

ROOM = NewStream(model="phases", record_as="Doe, Jane", room="OR 1")


@pytest.fixture
def video(phantom_folder):
    return phantom_folder / "videos" / "eye05.mp4"


@pytest.fixture
def lake(phantom_lake, tmp_path):
    return copy_of(phantom_lake, tmp_path)


@pytest.fixture
def pass_time(monkeypatch):
    """Moves the wall clock on. A sender counts as stopped at once."""
    now, ahead_s = time.time, []
    monkeypatch.setattr(time, "time", lambda: now() + sum(ahead_s))
    monkeypatch.setattr(recorder, "QUIET_S", -1)
    return ahead_s.append


def new_server(lake, **options):
    return local_service(lake, **options)[0].streams


async def send(streams, stream_id, jpegs, times_s):
    return [await streams.push(stream_id, jpegs[int(t) % len(jpegs)], t) for t in times_s][-1]


async def status_of(call):
    with pytest.raises(Refusal) as caught:
        await call
    return caught.value.status, caught.value.detail


def recorded(lake, column="phase"):
    rows = lake.sql(f"SELECT {column} FROM predictions WHERE dataset = 'live' ORDER BY time_s")
    return rows[column].to_pylist()


@pytest.mark.parametrize("model", ["phases", pytest.param("graph", marks=pytest.mark.acceptance)])
def test_a_new_server_goes_on_with_the_history_and_the_models_state_but_no_frame(lake, video, model):
    jpegs, alone = jpegs_of(video), load_model(model, lake).stream()

    async def scenario():
        streams = new_server(lake)
        await streams.open("a", ROOM.model_copy(update={"model": model}))
        for number, time_s in enumerate([0, 1, 1.5, 2, 150, 151]):
            answer = await streams.push("a", jpegs[9 * number], time_s)
            assert answer.probabilities == alone.push(jpegs[9 * number], time_s).probabilities
            await streams.recorder.save_all()
            saved = b"".join(file.location.read_bytes() for file in (lake.root / RECORDINGS).walk())
            assert jpegs[9 * number][-200:] not in saved
            streams = new_server(lake)
        await streams.recorder.restore()
        await streams.recorder.record_all()
        assert [(s.id, s.room, s.time_s) for s in await streams.summaries()] == [("a", "OR 1", 151)]
        assert recorded(lake, "frame_index") == list(range(152))
        await streams.push("a", jpegs[0], 151.5)
        await streams.recorder.save_all()
        # The frame that was on screen is lost, so the next one fills the gap.
        streams = new_server(lake)
        assert (await streams.push("a", jpegs[1], 154)).frame_index == 154
        await streams.close("a")

    asyncio.run(scenario())
    assert recorded(lake, "frame_index") == list(range(155)) and not (lake.root / RECORDINGS).walk()


def test_the_client_outlives_a_crash_and_resends_what_was_not_saved(lake, video, monkeypatch):
    async def crash(_):
        pass

    monkeypatch.setattr(service.Service, "stop", crash)
    monkeypatch.setattr(service, "SAVE_EVERY_S", 1000)
    jpegs, timeline = jpegs_of(video), predicted(lake, "phases", video)
    with ExitStack() as running:
        url = running.enter_context(local_server(lake))
        with Client(url) as client:
            stream, unrecorded = client.stream("phases", "OR-1"), client.stream("phases")
            for time_s, jpeg in enumerate(jpegs):
                if time_s == 25:
                    running.close()
                    again = local_server(lake, port=httpx.URL(url).port)
                    threading.Timer(0.3, running.enter_context, [again]).start()
                assert stream.push(jpeg, time_s).phase == timeline.names[time_s]
            stream.close()
            with pytest.raises(Refusal, match="was not being recorded when the server stopped"):
                unrecorded.push(jpegs[0], 0)
    assert recorded(lake, "confidence") == pytest.approx(timeline.confidence, abs=0.03)


def test_the_same_command_carries_a_file_on_from_where_it_stands(lake, video, pass_time):
    with local_server(lake) as url, Client(url) as client:
        killed = Sender(client, str(video), "phases", "OR-1", None).answers(speed=0)
        assert [next(killed).time_s for _ in range(20)][-1] == 19
    pass_time(90)
    with local_server(lake) as url, Client(url) as client:
        with Sender(client, str(video), "phases", "OR-1", None) as sender:
            assert [answer.time_s for answer in sender.answers(speed=0)] == list(range(20, 64))
        with pytest.raises(Refusal, match=r"'OR-1' has ended.*another name"):
            Sender(client, str(video), "phases", "OR-1", None)
    assert recorded(lake) == predicted(lake, "phases", video).names


def test_a_camera_with_a_new_clock_goes_on_after_the_time_that_has_passed(lake, video, pass_time):
    async def scenario():
        streams, jpegs = new_server(lake), jpegs_of(video)
        await streams.open("old", ROOM)
        await send(streams, "old", jpegs, range(1000, 1010))
        await streams.recorder.save_all()
        pass_time(57)
        opened = await (streams := new_server(lake)).open("new", ROOM)
        assert (opened.id, opened.time_s, int(opened.silent_s)) == ("new", 9, pytest.approx(57, abs=5))
        assert (await status_of(streams.push("old", jpegs[0], 1010)))[0] == 404
        first = await send(streams, "new", jpegs, [0])
        assert first.time_s == pytest.approx(9 + 57, abs=5)
        await streams.recorder.save_all()
        assert (await send(new_server(lake), "new", jpegs, [0, 1, 2])).time_s == first.time_s + 2

    asyncio.run(scenario())


def test_a_recording_is_never_continued_by_what_may_be_another_surgery(lake, video, pass_time, monkeypatch):
    async def refusal(**changes):
        status, detail = await status_of(streams.open("other", ROOM.model_copy(update=changes)))
        assert status == 409 and "another name" in detail
        return detail

    async def scenario():
        await streams.open("a", ROOM)
        await send(streams, "a", jpegs_of(video), [0])
        assert "another camera or file" in await refusal(source="another")
        assert "begun with phases@1" in await refusal(model="graph")
        pass_time(7200)
        assert "no frame for 120 minutes" in await refusal()
        monkeypatch.setattr(recorder, "QUIET_S", 1000)
        assert "being recorded now" in await refusal()

    streams = new_server(lake)
    asyncio.run(scenario())


def test_a_second_server_leaves_a_running_room_alone_and_takes_it_when_its_frames_come(lake, video):
    async def scenario():
        one, other, jpegs = new_server(lake), new_server(lake, idle_timeout_s=1e-9), jpegs_of(video)
        await one.open("a", ROOM)
        await other.recorder.restore()
        await send(one, "a", jpegs, range(5))
        await one.recorder.save_all()
        await other.expire()
        assert await other.summaries() == [] and recorded(lake) == []
        assert (await send(other, "a", jpegs, range(5, 9))).frame_index == 8
        await other.recorder.save_all()
        await one.recorder.record_all()
        assert await one.summaries() == []
        await other.close("a")

    asyncio.run(scenario())
    assert recorded(lake) == predicted(lake, "phases", video).names[:9]


@pytest.mark.acceptance
def test_what_a_recording_writes_grows_with_its_length_and_not_its_square(lake, video, monkeypatch):
    saved, write = [], Location.write_bytes

    def counted(location, data):
        saved[-1] += len(data) if RECORDINGS in location.uri else 0
        write(location, data)

    async def scenario():
        streams = new_server(lake)
        await streams.open("a", ROOM)
        monkeypatch.setattr(Location, "write_bytes", counted)
        for time_s in range(0, 1000, 125):
            await send(streams, "a", jpegs_of(video), [time_s])
            saved.append(0)
            await streams.recorder.record_all()
        assert recorded(lake, "frame_index") == list(range(876))
        await streams.close("a")

    asyncio.run(scenario())
    assert max(saved[1:]) - min(saved[1:]) < 2 * 4096
    log = lake.log(PREDICTIONS)
    ever = {f.path: f for version in range(log.version() + 1) for f in log.files(version)}
    assert sum(f.rows for f in ever.values() if f.partition["dataset"] == "live") == 2 * 876


def test_frames_are_answered_while_the_lake_hangs_or_is_down_and_nothing_is_lost(lake, video, monkeypatch):
    failing = threading.Event()

    def hang(*_):
        failing.wait(30)
        raise StorageError("The store does not answer")

    async def scenario():
        streams, jpegs = new_server(lake), jpegs_of(video)
        await streams.open("a", ROOM)
        await send(streams, "a", jpegs, [0])
        with monkeypatch.context() as outage:
            outage.setattr(Location, "write_bytes", hang)
            saving = asyncio.create_task(streams.recorder.save_all())
            await send(streams, "a", jpegs, range(1, 5))
            assert not saving.done()
            failing.set()
            await saving
            with pytest.raises(StorageError):
                await streams.close("a")
        await streams.close("a")

    asyncio.run(scenario())
    assert recorded(lake) == predicted(lake, "phases", video).names[:5]


def test_a_model_is_not_removed_from_under_a_recording_that_has_no_rows_yet(lake):
    asyncio.run(new_server(lake).open("a", ROOM))
    with pytest.raises(SurglakeError, match="phases@1 is recording a stream"):
        remove_model(lake, "phases@1")


def test_a_disk_that_is_unmounted_for_a_while_is_not_taken_for_an_erasure(lake, video, tmp_path):
    async def scenario():
        streams = new_server(lake)
        await streams.open("a", ROOM)
        await send(streams, "a", jpegs_of(video), range(2))
        away = (tmp_path / "lake").rename(tmp_path / "away")
        await streams.recorder.record_all()
        await send(streams, "a", jpegs_of(video), range(2, 4))
        with pytest.raises(StorageError):
            await streams.open("b", NewStream(model="phases", record_as="other"))
        away.rename(tmp_path / "lake")
        await streams.close("a")

    asyncio.run(scenario())
    assert recorded(lake, "time_s") == [0, 1, 2, 3]


@pytest.mark.parametrize("when", ["saved", "committed", "crashed"])
def test_an_erasure_ends_a_recording_leaves_nothing_and_frees_its_name(lake, video, when):
    def traces():
        files = lake.root.walk()
        return [
            f.location
            for f in files
            if b"Doe, Jane" in f.location.read_bytes() or RECORDINGS in f.location.uri
        ]

    async def scenario():
        streams, jpegs = new_server(lake), jpegs_of(video)
        await streams.open("a", ROOM)
        await send(streams, "a", jpegs, range(3))
        await (streams.recorder.save_all if when == "saved" else streams.recorder.record_all)()
        assert traces()
        subject = find_subject(lake, ROOM.record_as)
        assert subject.sources == []  # Or the word "stream" would be erased from other videos' errors.
        erase(lake, subject)
        if when == "crashed":
            await (streams := new_server(lake)).recorder.restore()
            assert await streams.summaries() == []
        else:
            await send(streams, "a", jpegs, [3])
            await streams.recorder.record_all()
            assert (await send(streams, "a", jpegs, [4])).accepted
            assert (await streams.detail("a")).record_as is None
            await streams.close("a")
        assert traces() == [] and recorded(lake) == []
        await streams.open("b", ROOM)
        await send(streams, "b", jpegs, range(2))
        await streams.close("b")

    asyncio.run(scenario())
    assert recorded(lake, "time_s") == [0, 1]


def test_a_sender_that_loses_its_camera_leaves_the_recording_to_its_next_run(
    lake, video, pass_time, monkeypatch
):
    def two_samples(*_, **__):
        yield from zip(jpegs_of(video), [0, 1], strict=False)
        raise SurglakeError("No video comes")

    monkeypatch.setattr("surglake_serving.client.sender.live_samples", two_samples)
    with local_server(lake) as url, Client(url) as client:
        for _ in range(2):
            with (
                pytest.raises(SurglakeError, match="No video"),
                Sender(client, "0", "phases", "OR-1", None) as sender,
            ):
                list(sender.answers(speed=1))
            pass_time(30)
    assert 31 < len(recorded(lake)) < 60


def test_sigterm_ends_a_sender_as_ctrl_c_does(lake, video):
    with local_server(lake) as url, Client(url) as client:
        command = [
            sys.executable,
            "-m",
            "surglake_cli",
            "stream",
            video,
            "--server",
            url,
            "--model",
            "phases",
        ]
        options = ["--record-as", "case-17", "--room", "OR 1", "--speed", "0.2"]
        with subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True) as sender:
            wait_for(lambda: any(stream.phase and stream.room == "OR 1" for stream in client.streams()))
            sender.send_signal(signal.SIGTERM)
            printed = sender.communicate(timeout=60)[0]
        assert (sender.returncode, client.streams()) == (0, []) and recorded(lake)[0] in printed
