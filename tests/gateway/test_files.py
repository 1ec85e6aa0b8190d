"""The files that a run on the real gateway makes."""

import base64

import pytest

from compat.gateway import files
from tests.gateway.support import PIXEL, ask, marker, shell, sign_in, tool

pytestmark = [pytest.mark.real, pytest.mark.timeout(400)]


def contents(turn):
    return {a["relativePath"]: base64.b64decode(a["content"]) for a in turn["artifacts"]}


@pytest.mark.parametrize("listed", [True, False])
async def test_a_turn_lists_what_it_wrote_and_nothing_older(bridge, socket, listed):
    (caller,) = await sign_in(bridge, "alice") if listed else [socket]
    for path in (f"{marker()}/报告.md", marker()):
        turn = await ask(caller, tool("write", path=path, content="café\r\n"))
        assert contents(turn) == {path: "café\r\n".encode()}
        assert "Left on" not in turn["output"]


async def test_a_commands_files_come_too_and_the_rest_are_named(bridge, monkeypatch, tmp_path):
    monkeypatch.setattr(files, "MAX_FILES", 3)
    (alice,) = await sign_in(bridge, "alice")
    made = {"a": b"a\n", "out/dot.png": base64.b64decode(PIXEL)}
    left = {"long.txt": b"x" * 300_000, "zeros.bin": bytes(9), "out/more/fourth.txt": b"late"}
    for path, content in (made | left | {".hidden": b"h"}).items():
        (file := tmp_path / "source" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    turn = ask(alice, shell(f"cp -r {tmp_path}/source/. ."))
    await alice.decide("allow")
    turn = await turn
    assert 'Left on the gateway: "long.txt", "zeros.bin", "out/more/fourth.txt".' in turn["output"]
    assert contents(turn) == made


async def test_a_dropped_socket_loses_no_file(socket, wire):
    wire.cut_at = '"method":"sessions.files.get"'
    path = marker()
    assert contents(await ask(socket, tool("write", path=path, content="x"))) == {path: b"x"}
    assert len(wire.calls("connect")) == 2
