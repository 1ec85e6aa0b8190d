import base64
import hashlib
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.files.attachments import safe_name
from tests.support.scripted_agent import script

MIB = 1024 * 1024


def attach(name, content, **more):
    return {"name": name, "content": base64.b64encode(content).decode(), **more}


def saved(turn):
    folder = Path(turn["workingDirectory"], ".xworkmate/attachments", turn["turnId"])
    return sorted(folder.iterdir())


async def attached_turn(socket, files, **params):
    return await socket.turn("look", inlineAttachments=files, **params)


async def test_attachments_reach_the_agent_and_stay_out_of_git_and_artifacts(bridge, socket):
    subprocess.run(["git", "init", "-q", repository := bridge.work / "repository"], check=True)
    wrapped = "data:text/plain;base64," + base64.encodebytes(b"x" * 100).decode()
    files = [attach("../../a.txt", b"hi"), {"name": "C:\\dir\\a.txt", "content": wrapped}]
    turn = await attached_turn(socket, files, workingDirectory=str(repository))
    paths = saved(turn)
    assert [(path.name, path.read_bytes()) for path in paths] == [
        ("01-a.txt", b"hi"),
        ("02-a.txt", b"x" * 100),
    ]
    assert all(str(path) in str(bridge.received("session/prompt")) for path in paths)
    assert turn["artifacts"] == []
    assert subprocess.check_output(["git", "status", "--short"], cwd=repository) == b""
    await socket.call("session.delete", sessionId="s")
    assert not paths[0].parent.exists()


async def test_attachments_of_a_queued_turn_survive_a_restart(bridge, socket):
    await socket.turn(script("cancelled.wait()"), wait=False)
    await attached_turn(socket, [attach("a.bin", bytes(range(256)))], wait=False)
    await bridge.restart()
    turn = await bridge.post("session.wait", sessionId="s")
    assert saved(turn)[0].read_bytes() == bytes(range(256))


async def test_the_limits_hold_to_the_byte(socket):
    sizes = [10 * MIB, 10 * MIB, 5 * MIB]
    files = [attach("a", bytes(size)) for size in sizes]
    assert [path.stat().st_size for path in saved(await attached_turn(socket, files))] == sizes
    for over, limit in [
        ([*files, attach("b", b"x")], "turnAttachmentBytes"),
        ([attach("a", bytes(10 * MIB + 1))], "attachmentBytes"),
    ]:
        error = await socket.refusal("session.start", taskPrompt="x", inlineAttachments=over)
        assert (error.code, error.data["limit"]) == ("LIMIT_EXCEEDED", limit)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ({"name": "a", "content": "not base64!"}, "is not base64"),
        (attach("a", b"hi", sizeBytes=3), "sizeBytes"),
        (attach("a", b"hi", sha256=hashlib.sha256(b"ho").hexdigest()), "sha256"),
    ],
)
async def test_a_damaged_attachment_is_refused(socket, file, cause):
    error = await socket.refusal("session.start", taskPrompt="x", inlineAttachments=[file])
    assert error.number == -32602 and cause in error.message


async def test_a_link_in_the_directory_is_not_followed(bridge, socket):
    (outside := bridge.root / "outside").mkdir()
    (bridge.work / ".xworkmate").symlink_to(outside)
    turn = await attached_turn(socket, [attach("a", b"x")], workingDirectory=str(bridge.work))
    assert turn["code"] == "ATTACHMENT_FAILED"
    assert list(outside.iterdir()) == []


@given(st.text() | st.text("./\\a \n", max_size=400))
def test_any_name_becomes_one_plain_file_name(name):
    safe = safe_name(name)
    assert Path(safe).name == safe and not safe.startswith(".")
    assert len(safe.encode()) <= 200 and len(safe.splitlines()) == 1
