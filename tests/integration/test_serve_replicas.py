"""The application of infra/serve.yaml, with two replicas of each deployment, some of which get killed."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed

from surglake import load_model
from surglake_schemas.http import FRAME_HEADER
from surglake_serving.client import Client
from surglake_serving.shards import Shard
from tests.served import (
    assert_agree,
    copy_of,
    jpegs_of,
    open_stream,
    over_websocket,
    predicted,
    wait_for,
    websocket,
)
from tests.server_process import server_process

STAGES = ["features", "tcn", "segmentation", "graphs", "gcn"]

pytestmark = pytest.mark.acceptance


@pytest.fixture(scope="module")
def video(phantom_folder):
    return phantom_folder / "videos" / "eye05.mp4"


@pytest.fixture(scope="module")
def server(phantom_lake, tmp_path_factory):
    lake = copy_of(phantom_lake, tmp_path_factory.mktemp("replicas"))
    arguments = {
        "lake": lake.root.uri,
        "gateways": 2,
        "owners": 2,
        **{stage: {"replicas": 2} for stage in STAGES},
    }
    with server_process("tests.server_process", json.dumps(arguments)) as running:
        yield running


def test_killing_every_owner_or_every_keeper_changes_no_answer(phantom_lake, video, tmp_path, caplog):
    """With one stream for each owner, every frame is a batch of its own, so answers are equal to the bit."""
    jpegs, times_s = jpegs_of(video), [0, 0.6, 1.2, 2, 5.5, 6, 7.7, 8.1, 9, 10]
    victims = {2: "Owner", 4: "KeeperActor", 7: "Owner"}

    def answers(client, victims, record_as):
        streams, found, first = [client.stream("phases", record_as=record_as)], [], Shard(0, 2)
        while first.owns((other := client.stream("phases")).id) == first.owns(streams[0].id):
            other.close()
        streams.append(other)
        for number, time_s in enumerate(times_s):
            found += [s.push(jpegs[5 * number + n], time_s) for n, s in enumerate(streams)]
            if kind := victims.get(number):
                killed = server.actors(kind)
                assert len(killed) == 2
                for process in killed:
                    process.kill()
                if kind == "KeeperActor":
                    wait_for(lambda old=killed: len({*server.actors("KeeperActor")} - {*old}) == 2, 120)
                    time.sleep(2)
        assert {s.id for s in streams} <= {s.id for s in client.streams()}
        found += [stream.detail().segments for stream in streams]
        for stream in streams:
            stream.close()
        return found

    arguments = json.dumps({"lake": copy_of(phantom_lake, tmp_path).root.uri, "models": ["phases"]})
    with server_process("tests.server_process", arguments) as server, Client(server.url) as client:
        undisturbed = answers(client, {}, None)
        assert answers(client, victims, "case-1") == undisturbed
    assert "Waiting for the server" not in caplog.text, "Whichever gateway is asked starts the next owner"


def test_a_websocket_works_through_the_proxy_and_cannot_flood_it(server, phantom_lake, video):
    stream, jpegs = open_stream(server.url, "phases"), jpegs_of(video)
    assert_agree(over_websocket(stream, enumerate(jpegs)), predicted(phantom_lake, "phases", video))
    with pytest.raises(ConnectionClosed, match="1013"), websocket(stream, compression=None) as socket:
        for number in range(1, 200):
            socket.send(FRAME_HEADER.pack(500 * number) + jpegs[0] + bytes(1 << 20))
        while True:  # Answers to the first frames may come before the close.
            socket.recv(30)
    refused = httpx.post(f"{server.url}/v1/streams", json={"model": "other"})
    assert refused.status_code == 404 and refused.json()["detail"].startswith("No model 'other'")


def test_twenty_streams_never_mix_and_outlive_every_kind_of_replica(server, phantom_lake, video):
    models = {name: load_model(name, phantom_lake) for name in ("phases", "graph")}
    jpegs, names = jpegs_of(video), ["phases", "graph"] * 10
    # Each stream sees its own shuffle of the frames, so that another's history or frame would show.
    orders = [np.random.default_rng(seed).permutation(len(jpegs))[:16] for seed in range(20)]
    # Stages last: their twins answer at once, and their replacements, which load torch, would slow the rest.
    victims = {4: (["Owner"], 1), 8: (["gateway"], 2), 12: (STAGES, 1)}
    answers = [[] for _ in names]
    with Client(server.url) as client, ThreadPoolExecutor(20) as pool:
        streams = [client.stream(name) for name in names]
        for time_s in range(16):
            sent = [
                pool.submit(s.push, jpegs[order[time_s]], time_s)
                for s, order in zip(streams, orders, strict=True)
            ]
            kinds, count = victims.get(time_s, ([], 0))
            for kind in kinds:
                replicas = server.actors(kind)
                assert len(replicas) == 2, kind
                for replica in replicas[:count]:
                    replica.kill()
            for own, future in zip(answers, sent, strict=True):
                own.append(future.result())
        assert all(stream.detail().segments[-1].end_s == 16 for stream in streams)
    for name, order, own in zip(names, orders, answers, strict=True):
        expected = models[name].recognizer.run([models[name].encode([jpegs[at] for at in order])])
        assert_agree([answer.model_dump() for answer in own], expected)


def test_a_stream_waits_for_a_stage_that_lost_every_replica(server, phantom_lake, video):
    with Client(server.url) as client:
        streams, answers = (
            {name: client.stream(name) for name in ("phases", "graph")},
            {"phases": [], "graph": []},
        )
        for time_s, jpeg in enumerate(jpegs_of(video)):
            if time_s % 8 == 7 and time_s // 8 < len(STAGES):
                for replica in server.actors(STAGES[time_s // 8]):
                    replica.kill()
            for name, stream in streams.items():
                answers[name].append(stream.push(jpeg, time_s).model_dump())
    for name, own in answers.items():
        assert_agree(own, predicted(phantom_lake, name, video))
