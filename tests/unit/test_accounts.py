"""Named tokens, roles and a reverse proxy's users, on the real routes."""

import json
import re
import time

import httpx
import pytest
from fastapi.routing import iter_route_contexts
from typer.testing import CliRunner
from websockets.exceptions import ConnectionClosed, InvalidStatus

from surglake.lake.tokens import create_token, revoke_token
from surglake_cli.app import app
from surglake_schemas.access import ROLES
from surglake_schemas.errors import StorageError, UsageError
from surglake_schemas.http import FRAME_HEADER
from surglake_serving import review
from surglake_serving.client import Client
from surglake_serving.http import accounts
from surglake_serving.http.gateway import gateway
from tests.local_server import local_server, local_service
from tests.served import copy_of, jpegs_of, websocket

ANYBODY = {
    "/",
    "/healthz",
    "/docs",
    "/docs/oauth2-redirect",
    "/openapi.json",
    "/review/assets/{folder}/{name}",
}
VIEWERS, LABELLERS, SENDERS = {"view", "label", "admin"}, {"label", "admin"}, {"stream", "admin"}
ALLOWED = {
    r"GET /(metrics|v1/models|v1/account)": set(ROLES),
    r"GET /v1/streams(/\{id}(/changes|/explanation)?)?": set(ROLES),
    r"GET /v1/analyses/\{id}(/result)?": set(ROLES),
    r"GET /v1/(analyses|streams/\{id}/frame)": VIEWERS,
    r"(POST|WebSocket) /v1/streams/\{id}/frames": SENDERS,
    r"POST /v1/(streams|graphs|analyses)": SENDERS,
    r"DELETE /v1/(streams|analyses)/\{id}": SENDERS,
    r"GET /review/api/.*": VIEWERS,
    r"POST /review/api/(disagreements|suggestions)": VIEWERS,
    r"PUT /review/api/(?!names/rename).*": LABELLERS,
}
"""Who may use each route, as the manual has it. Any other route must be for admins alone."""
EYE = {"dataset": "phantom", "video": "eye05"}


def bearer(token, **more):
    return {"Authorization": f"Bearer {token}", **{k.replace("_", "-"): v for k, v in more.items()}}


@pytest.fixture(scope="module")
def guarded(phantom_lake, tmp_path_factory):
    lake = copy_of(phantom_lake, tmp_path_factory.mktemp("guarded"))
    tokens = {role: create_token(lake, f"Holder of {role}", role) for role in ROLES}
    with local_server(lake, token="shared") as url, httpx.Client(base_url=url, timeout=60) as http:
        yield lake, url, http, tokens


def test_every_route_with_every_role_and_with_a_revoked_token(guarded):
    lake, url, http, tokens = guarded
    revoked = create_token(lake, "Former admin", "admin")
    assert http.get("/v1/models", headers=bearer(revoked)).status_code == 200
    revoke_token(lake, "former ADMIN")

    def is_let_in(method, path, headers):
        path = re.sub(r"\{\w+}", "0" * 32, path)
        if method != "WebSocket":
            status = http.request(method, path, headers=headers).status_code
            assert status < 500 and status != 405
            return status not in (401, 403)
        try:
            with websocket(url + path.removesuffix("/frames"), additional_headers=headers):
                return True
        except InvalidStatus:
            return False

    service, settings = local_service(lake)
    routes = {
        (method, route.path or route.original_route.path)
        for route in iter_route_contexts(gateway(service.operations(), settings, None).routes)
        for method in set(route.methods or ["WebSocket"]) - {"HEAD"}
        if route.endpoint is not None
    }
    assert len(routes) > 40 and ("WebSocket", "/v1/streams/{id}/frames") in routes
    callers = {role: bearer(token) for role, token in tokens.items()}
    callers |= {"shared": bearer("shared"), "revoked": bearer(revoked), "wrong": bearer("x"), "none": {}}
    for method, path in sorted(routes):
        rules = (roles for rule, roles in ALLOWED.items() if re.fullmatch(rule, f"{method} {path}"))
        expected = set(callers) if path in ANYBODY else {*next(rules, {"admin"}), "shared"}
        let_in = {name for name, headers in callers.items() if is_let_in(method, path, headers)}
        assert let_in == expected, (method, path)


def test_a_route_that_declares_nothing_is_for_admins(guarded, monkeypatch):
    lake, _, _, tokens = guarded

    def with_more(*arguments, router=review.router, **options):
        routes = router(*arguments, **options)
        routes.get("/v1/new")(lambda: None)
        routes.put("/review/api/new")(lambda: None)
        return routes

    monkeypatch.setattr(review, "router", with_more)
    with local_server(lake) as url, httpx.Client(base_url=url) as http:
        for method, path in (("GET", "/v1/new"), ("PUT", "/review/api/new")):
            statuses = [http.request(method, path, headers=bearer(tokens[r])).status_code for r in ROLES]
            assert statuses == [403, 403, 403, 200]


def test_the_name_is_the_author_and_only_the_shared_token_types_its_own(guarded):
    lake, _, http, tokens = guarded
    for token, author in ((tokens["label"], "Holder of label"), ("shared", "Typed")):
        labels = http.get("/review/api/labels", params=EYE, headers=bearer(token)).json()
        phase = labels["phases"][labels["version"]]
        body = {"author": "Typed", "base_version": labels["version"], "segments": [[0, 5, phase, "person"]]}
        saved = http.put("/review/api/labels", params=EYE, json=body, headers=bearer(token))
        assert saved.json()["author"] == lake.labels.history("phantom", "eye05")[-1].saved_by == author


def test_revoking_ends_an_open_websocket(guarded, phantom_folder, monkeypatch):
    lake, url, _, _ = guarded
    monkeypatch.setattr("surglake_serving.http.accounts.FRAME_TRUST_S", 0.1)
    token, jpeg = create_token(lake, "Room 1", "stream"), jpegs_of(phantom_folder / "videos/eye05.mp4")[0]
    with Client(url, token) as client:
        stream = f"{url}/v1/streams/{client.stream('phases').id}"
    with websocket(stream, additional_headers=bearer(token)) as socket:
        socket.send(FRAME_HEADER.pack(0) + jpeg)
        assert json.loads(socket.recv(60))["accepted"]
        revoke_token(lake, "Room 1")
        time.sleep(0.1)
        socket.send(FRAME_HEADER.pack(1) + jpeg)
        with pytest.raises(ConnectionClosed, match=r"1008.*revoked"):
            socket.recv(60)


def test_only_a_proxys_token_can_name_a_user_and_never_above_its_role(guarded):
    lake, _, http, tokens = guarded
    proxy = create_token(lake, "Single sign-on", "label", is_proxy=True)

    def account(headers):
        response = http.get("/v1/account", headers=headers)
        return [*response.json().values()][:2] if response.is_success else response.status_code

    assert account(bearer(proxy, X_Forwarded_User="usér".encode())) == ["usér", "label"]
    assert account(bearer(proxy, X_Forwarded_User="u", X_Forwarded_Role="view")) == ["u", "view"]
    for role in ("admin", "stream", "", "view, label"):
        assert account(bearer(proxy, X_Forwarded_User="u", X_Forwarded_Role=role)) == 403
    assert account(bearer(proxy)) == account(bearer(proxy, X_Forwarded_User="")) == 403
    assert account([*bearer(proxy, X_Forwarded_User="u").items(), ("X-Forwarded-User", "v")]) == 403
    assert account({"X-Forwarded-User": "u"}) == 401
    claim = bearer(tokens["view"], X_Forwarded_User="u", X_Forwarded_Role="admin")
    assert account(claim) == ["Holder of view", "view"]


def test_loopback_is_open_until_the_first_token_and_an_outage_changes_nobodys_rights(lake, monkeypatch):
    def away(_):
        raise StorageError("The store does not answer")

    with local_server(lake) as url, httpx.Client(base_url=url) as http:
        assert http.get("/v1/account").json() == {"name": None, "role": "admin", "roles": list(ROLES)}
        kept, former = create_token(lake, "Kept", "view"), create_token(lake, "Former", "view")
        revoke_token(lake, "Former")
        for read in (accounts.all_tokens, away, lambda _: []):
            monkeypatch.setattr(accounts, "all_tokens", read)
            senders = ({}, bearer(former), bearer(kept, Host="theatre.example"))
            assert [http.get("/v1/account", headers=h).status_code for h in senders] == [401, 401, 200]
    monkeypatch.setattr(accounts, "all_tokens", away)
    with local_server(lake) as url:
        assert httpx.get(f"{url}/v1/account").status_code == 503


def test_the_command_prints_a_token_once_and_the_lake_never_holds_it(lake):
    def tokens(*words):
        return CliRunner().invoke(app, ["tokens", "--lake", lake.root.uri, *words], catch_exceptions=False)

    lake.root.make_folder()
    secret = tokens("create", " Room  1 ", "--role", "stream").stdout.strip()
    assert re.fullmatch(r"surglake_[\w-]{43}", secret) and secret not in str(
        lake.sql("FROM tokens").to_pylist()
    )
    for words, cause in (
        (("create", "room 1"), "has a token already"),
        (("create", " "), "one line of text"),
        (("revoke", "Room 2"), "held by: Room 1"),
    ):
        with pytest.raises(UsageError, match=cause):
            tokens(*words)
    tokens("revoke", "Room 1")
    tokens("create", "Room 1")
    listed = [(t["name"], t["role"], bool(t["revoked_at"])) for t in json.loads(tokens("--json").stdout)]
    assert listed == [("Room 1", "stream", True), ("Room 1", "view", False)]
    actions = lake.sql("SELECT action FROM accesses ORDER BY happened_at")["action"].to_pylist()
    assert actions == ["granted", "revoked", "granted"]
