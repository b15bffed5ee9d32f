"""Who did what, as SQL shows it."""

import threading

import httpx
from typer.testing import CliRunner

from surglake.lake.access_log import log_access
from surglake.lake.rows import Rows
from surglake.lake.tokens import create_token
from surglake.upkeep.erasure import erase
from surglake.upkeep.subject import find_subject
from surglake_cli.app import app
from surglake_schemas.errors import StorageError
from surglake_schemas.tables import ACCESS_LOG
from surglake_serving.client import Client
from surglake_serving.http import access_writer
from tests.local_server import local_server
from tests.served import copy_of, jpegs_of, wait_for

EYE = {"dataset": "phantom", "video": "eye05"}


def accesses(lake, where="route IS NOT NULL"):
    rows = lake.sql(f"SELECT who, action, video_id FROM accesses WHERE {where} ORDER BY happened_at")
    return [tuple(row.values()) for row in rows.to_pylist()]


def test_the_log_says_who_did_what_and_an_erasure_leaves_it_nameless(phantom_lake, phantom_folder, tmp_path):
    lake = copy_of(phantom_lake, tmp_path)
    viewer, labeller, room = (create_token(lake, role, role) for role in ("view", "label", "stream"))
    with local_server(lake) as url, httpx.Client(base_url=url, timeout=60) as http:

        def ask(token, method, path, query=EYE, **options):
            headers = {"Authorization": f"Bearer {token}"}
            return http.request(method, path, params=query, headers=headers, **options).status_code

        for frame_index in range(3):
            assert ask(viewer, "GET", "/review/api/frame", {**EYE, "frame_index": frame_index}) == 200
        assert ask(viewer, "GET", "/review/api/frame", {**EYE, "frame_index": 0, "reveal": "ON"}) == 200
        assert ask(viewer, "GET", "/review/api/surgery", {**EYE, "video": "absent"}) >= 400
        change = {"author": "Typed", "base_version": 1}
        assert ask(viewer, "PUT", "/review/api/labels/clear", json=change) == 403
        assert ask(labeller, "PUT", "/review/api/labels/clear", json=change) == 200
        with Client(url, room) as client, client.stream("phases", record_as="case-1") as stream:
            stream.push(jpegs_of(phantom_folder / "videos/eye05.mp4")[0], 0)
            assert ask(viewer, "GET", f"/v1/streams/{stream.id}/frame", {}) == 200
    expected = [
        ("view", "viewed", "eye05"),
        ("view", "revealed", "eye05"),
        ("view", "refused", None),
        ("label", "labelled", "eye05"),
        ("stream", "streamed", "case-1"),
        ("view", "viewed", "case-1"),
        ("stream", "closed", "case-1"),
    ]
    assert accesses(lake) == expected

    before = lake.rows.read(ACCESS_LOG).to_pylist()
    assert "eye05" not in str(before) and "case-1" not in str(before)
    erase(lake, find_subject(lake, "eye05", "phantom"))
    assert all(row in lake.rows.read(ACCESS_LOG).to_pylist() for row in before)
    assert accesses(lake) == [(who, action, None if v == "eye05" else v) for who, action, v in expected]


def test_commands_that_write_files_or_delete_are_noted(phantom_lake, tmp_path, monkeypatch):
    lake = copy_of(phantom_lake, tmp_path)
    monkeypatch.chdir(tmp_path)
    stretch = "SELECT 'eye05' AS video_id, 0 AS start_s, 1 AS end_s"
    for words, expected in (
        (["report", "eye05"], [("downloaded", "report")]),
        (["report", "eye05", "--reveal"], [("downloaded", "report"), ("revealed", "report")]),
        (["clips", "--query", stretch, "--reveal"], [("downloaded", "clips"), ("revealed", "clips")]),
        (["evaluate", "phases", "--images"], [("downloaded", "report")]),
        (["models", "export", "phases", "exported"], [("downloaded", "phases@1")]),
        (["models", "remove", "graph@1", "--force"], [("deleted", "graph@1")]),
        (["datasets", "remove", "phantom", "--yes"], [("deleted", None)] * 5),
    ):
        before = lake.rows.read(ACCESS_LOG).num_rows
        assert CliRunner().invoke(app, [*words, "--lake", lake.root.uri]).exit_code == 0
        rows = lake.rows.read(ACCESS_LOG).sort_by("happened_at")[before:].to_pylist()
        assert [(row["action"], row["item"]) for row in rows] == expected


def test_someone_who_may_only_read_the_lake_still_gets_a_report(phantom_lake, tmp_path, monkeypatch, caplog):
    def refuse(*_):
        raise PermissionError("Read-only file system")

    monkeypatch.setattr(Rows, "append", refuse)
    words = ["report", "eye05", "--out", str(tmp_path / "r.html"), "--lake", phantom_lake.root.uri]
    done = CliRunner().invoke(app, words)
    assert done.exit_code == 0 and (tmp_path / "r.html").exists()
    assert "The access log has no row for this" in done.stderr + caplog.text


def test_a_recordings_name_that_is_used_again_does_not_inherit_the_old_rows(phantom_lake, tmp_path):
    lake = copy_of(phantom_lake, tmp_path)
    for action in ("viewed", "erased", "downloaded"):
        log_access(lake, action, videos=[("phantom", "eye05")], who="x")
    assert [video for *_, video in accesses(lake, "who = 'x'")] == [None, None, "eye05"]


def test_requests_never_wait_for_the_log_and_an_outage_loses_no_row(lake, monkeypatch):
    headers = {"Authorization": f"Bearer {create_token(lake, 'A', 'view')}"}
    append, tries, is_back = Rows.append, [], threading.Event()

    def slow_then_failing(*arguments):
        tries.append(is_back.is_set())
        if not tries[-1]:
            is_back.wait(60)
            raise StorageError("The store does not answer")
        append(*arguments)

    monkeypatch.setattr(Rows, "append", slow_then_failing)
    monkeypatch.setattr(access_writer, "WRITE_EVERY_S", 0.01)
    with local_server(lake) as url:
        assert httpx.get(f"{url}/v1/streams", headers=headers).is_success
        wait_for(lambda: tries)
        assert httpx.get(f"{url}/v1/analyses", headers=headers).is_success
        is_back.set()
        wait_for(lambda: accesses(lake) == [("A", "viewed", None)] * 2)


def test_appending_keeps_every_row_in_few_files(lake):
    for number in range(35):
        log_access(lake, "promoted", item=str(number))
    assert sorted(map(int, lake.rows.read(ACCESS_LOG)["item"].to_pylist())) == list(range(35))
    assert len(lake.log(ACCESS_LOG).files()) == 3
