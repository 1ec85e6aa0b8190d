"""`acp-bridge session`, `run` in a repository, and completion."""

import asyncio
import json
import signal
import subprocess

import pytest

from tests.support.scripted_agent import script

UNTIL_GO = "say('before '); wait_for('go'); say('after')"


@pytest.fixture
def shell(bridge, shell_of):
    return shell_of(bridge)


def git(directory, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=directory, check=True, capture_output=True)


async def test_sessions_are_listed_shown_cancelled_closed_and_deleted(bridge, shell, socket):
    await socket.turn("first \x1b[2J", "a")
    await socket.turn(script(UNTIL_GO), "b", wait=False)
    table, shown, unknown = await asyncio.gather(
        shell.run("session", "list"),
        shell.run("session", "show", "a"),
        shell.run("session", "cancel", "nobody"),
    )
    rows = [line.split()[:2] for line in table.stdout.text.splitlines()]
    assert rows == [["ID", "STATUS"], ["b", "running"], ["a", "idle"]]
    assert "first \\x1b[2J" in shown.stdout.text
    assert (unknown.status, "NOT_FOUND" in unknown.stderr.text) == (1, True)
    await asyncio.gather(shell.run("session", "cancel", "b"), shell.run("session", "close", "a"))
    assert (await socket.call("session.wait", sessionId="b"))["status"] == "cancelled"
    await shell.run("session", "delete", "b")
    [left] = (await socket.call("session.list"))["sessions"]
    assert (left["sessionId"], left["status"]) == ("a", "closed")


async def test_watch_joins_a_turn_and_leaves_it_running(bridge, shell, socket):
    await socket.turn(script(UNTIL_GO), wait=False, workingDirectory=str(bridge.work))
    leaving, following = (
        shell.start("session", "watch", "s"),
        shell.start("session", "watch", "s", "--follow"),
    )
    for watcher in (leaving, following):
        await watcher.stdout.expect("before ")
    leaving.process.send_signal(signal.SIGINT)
    assert await leaving.finish() == 4
    await socket.turn("next", wait=False)
    (bridge.work / "go").touch()
    await following.stdout.expect("echo: next\n")
    assert following.stdout.text == "before after\necho: next\n"


async def test_export_has_the_whole_log_uncut(start_bridge, shell_of):
    bridge = await start_bridge(limits={"frame_bytes": 65536})
    socket, shell = await bridge.connect(), shell_of(bridge)
    code = """
        say("x" * 99999)
        update("tool_call", toolCallId="t", title="List", status="completed", rawOutput="y" * 99999)
        ask()
    """
    turn = socket.begin_turn(script(code))
    await socket.decide("deny")
    last = (await turn)["offset"]
    page, lines = await asyncio.gather(
        shell.run("session", "export", "s"), shell.run("session", "export", "s", "--json")
    )
    events = list(map(json.loads, lines.stdout.text.splitlines()))
    assert [event["offset"] for event in events] == list(range(1, last + 1))
    assert not any(event.get("truncated") for event in events)
    for part in ("## User", f"## Agent\n\n{'x' * 99999}\n", "y" * 99999, "**Denied by owner:**"):
        assert part in page.stdout.text


async def test_a_worktree_run_leaves_a_patch_and_a_truthful_exit_code(bridge, shell, tmp_path):
    (repository := bridge.work / "repository").mkdir()
    git(repository, "init")
    git(repository, "commit", "--allow-empty", "-m", "Begin")
    shell.directory, patch = repository, tmp_path / "out.patch"
    writes = script(r"Path('new').write_bytes(b'a\r\n\xc3\xa9'); say('done')")
    flags = ["--isolation=worktree", "--base-ref=HEAD", "--permission=full", "--session=s"]
    done = await shell.run("run", writes, *flags, "--verify=test -e absent", f"--patch={patch}")
    assert (done.status, "VERIFY_FAILED" in done.stderr.text) == (1, True)
    assert not (repository / "new").exists()
    assert (await shell.run("session", "diff", "s")).stdout.data == patch.read_bytes()
    git(repository, "apply", patch)
    assert (repository / "new").read_bytes() == b"a\r\n\xc3\xa9"
    done = await shell.run("run", "hi", "--continue", f"--patch={tmp_path}/absent/out.patch")
    assert (done.status, done.stdout.text) == (1, "echo: hi")
    assert "Session s in" in done.stderr.text and "Cannot write the patch" in done.stderr.text


async def test_a_user_outside_their_workspaces_gets_scratch_and_no_patch(start_bridge, shell_of):
    bridge = await start_bridge(runtime={"sandbox": "none"})
    shell = shell_of(bridge, BRIDGE_AUTH_TOKEN=await bridge.add_user("alice"))
    plain, patched = await asyncio.gather(
        shell.run("run", "hi"), shell.run("run", "hi", "--patch=out.patch")
    )
    assert (plain.status, "gets a scratch directory" in plain.stderr.text) == (0, True)
    assert (patched.status, "No patch was written" in patched.stderr.text) == (1, True)


async def test_bash_completes_commands_and_flags(shell):
    completion = (await shell.run("completion", "bash")).stdout.text
    function = completion.rpartition("complete -F ")[2].split()[0]
    for typed, completed in [
        ("ses", "session"),
        ("session exp", "export"),
        ("run --isol", "--isolation"),
    ]:
        words = f"COMP_WORDS=(acp-bridge {typed}); COMP_CWORD={len(typed.split())}"
        program = f'{completion}\n{words}; {function}; echo "${{COMPREPLY[@]}}"'
        done = subprocess.run(["bash"], input=program, capture_output=True, text=True)
        assert done.stdout.strip() == completed
