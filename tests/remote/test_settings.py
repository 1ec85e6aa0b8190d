"""Which remote providers a configuration gives, and what it says about mistakes."""

import msgspec
import pytest

from catalog.remotes import remote_providers
from contract.errors import SetupError
from contract.settings import Settings
from tests.remote.servers import http_server

URL = "ws://127.0.0.1:1"


def build(environ=None, **providers):
    settings = msgspec.convert({"providers": providers}, Settings)
    return {each.id: each for each in remote_providers(settings, environ or {})}


async def request_head(url, environ, name, **own):
    """What the provider sends first when `url`, with HOST in it, is in the file or `environ`."""
    heads = []

    async def respond(head, _):
        heads.append(head)
        return "401 No", "", b""

    async with http_server(respond) as address:
        environ = {key: value.replace("HOST", address) for key, value in environ.items()}
        own |= {"url": url.replace("HOST", address)} if url else {}
        health = await build(environ, **{name: own})[name].probe()
    assert health.status == "unauthenticated"
    return heads[0]


def test_no_provider_is_remote_by_default():
    assert build({"UPSTREAM_AUTHORIZATION_HEADER": "x", "CODEX_RPC_URL": " "}) == {}
    assert build(far={"url": URL, "enabled": False}) == {}


def test_a_remote_provider_is_not_local_and_admits_only_its_users():
    providers = build(far={"url": URL, "users": ["alice"]}, gemini={"url": URL})
    assert [(p.metadata.local, p.metadata.users, p.metadata.label) for p in providers.values()] == [
        (False, ("alice",), "far"),
        (False, (), "Gemini"),
    ]


def test_the_go_variables_beat_the_file():
    environ = {f"{name}_RPC_URL": URL for name in ("CODEX", "OPENCODE", "GEMINI", "HERMES")}
    providers = build(environ, codex={"command": ["x"]}, gemini={"url": "wss://elsewhere.invalid"})
    assert {name: type(each).__name__ for name, each in providers.items()} == {
        "codex": "RemoteCodex",
        "gemini": "RemoteBridge",
        "opencode": "RemoteBridge",
        "hermes": "RemoteBridge",
    }


@pytest.mark.parametrize(
    ("url", "protocol", "line"),
    [
        ("ws://HOST", "acp", "GET / "),
        ("ws://HOST/x?k=v", "codex", "GET /x?k=v "),
        ("ws://HOST/base/", "bridge", "GET /base/acp "),
        ("ws://HOST/acp/rpc", "bridge", "GET /acp "),
        ("http://HOST", "bridge", "POST /acp/rpc "),
        ("http://HOST/base/acp", "bridge", "POST /base/acp/rpc "),
    ],
)
async def test_only_a_bridge_has_its_path_completed(url, protocol, line):
    assert (await request_head(url, {}, "far", protocol=protocol)).startswith(line)


@pytest.mark.parametrize("value", ["Bearer shared", "shared"])
async def test_the_go_header_beats_the_file_for_the_go_providers(value):
    environ = {"HERMES_RPC_URL": "http://HOST", "UPSTREAM_AUTHORIZATION_HEADER": value, "T": "own"}
    head = await request_head(None, environ, "hermes", token_env="T")
    assert "Authorization: Bearer shared\r\n" in head


async def test_no_other_provider_gets_the_go_header_or_the_bridges_token():
    environ = {"UPSTREAM_AUTHORIZATION_HEADER": "Bearer shared", "BRIDGE_AUTH_TOKEN": "ours"}
    assert "Authorization" not in await request_head("ws://HOST", environ, "far")


async def test_a_login_in_the_url_is_sent_as_basic_authentication():
    head = await request_head("http://al:p%40ss@HOST", {}, "far", protocol="bridge")
    assert "Authorization: Basic YWw6cEBzcw==\r\n" in head


@pytest.mark.parametrize(
    ("own", "key"),
    [
        *(
            ({"url": url}, "url")
            for url in (
                "",
                "s3cret",
                "ws://",
                "ws://h:s3cret",
                "ws://[s3cret",
                "ws://a b",
                "ws://.",
            )
        ),
        ({"url": "ws://h/#s3cret"}, "url"),
        ({"url": "http://u:s3cret@h"}, "url"),
        ({"url": "https://h", "protocol": "codex"}, "url"),
        ({"url": "ftp://h", "protocol": "bridge"}, "url"),
        ({"url": "ws://u:s3cret@h", "token_env": "SET"}, "url"),
        ({"url": URL, "command": ["agent"]}, "command"),
        ({"url": URL, "pass_env": ["KEY"]}, "pass_env"),
        ({"url": URL, "token_env": "s3cret"}, "token_env"),
        ({"url": URL, "token_env": "BROKEN"}, "token_env"),
        ({"url": URL, "token_env": "BRIDGE_AUTH_TOKEN"}, "token_env"),
        ({"url": URL, "directory": "work"}, "directory"),
        ({"url": URL, "provider": "codex"}, "provider"),
        ({"command": ["agent"], "users": ["alice"]}, "users"),
        ({"protocol": "bridge"}, "protocol"),
    ],
)
def test_a_mistake_names_its_key_and_quotes_no_secret(own, key):
    environ = {"SET": "s3cret", "BROKEN": "s3cret\nX: y", "BRIDGE_AUTH_TOKEN": "s3cret"}
    with pytest.raises(SetupError, match=rf"providers\.far\.{key}\b") as caught:
        build(environ, far=own)
    assert "s3cret" not in str(caught.value)


def test_a_mistake_in_a_variable_names_the_variable():
    with pytest.raises(SetupError, match="`CODEX_RPC_URL` must start with ws:// or wss://"):
        build({"CODEX_RPC_URL": "http://127.0.0.1:1"})
