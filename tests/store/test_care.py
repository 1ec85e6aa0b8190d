"""Backups, migrations, retention and a full disk."""

import asyncio
import resource
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from orchestrator.store import migrate
from tests.checkouts.repository import make_repository
from tests.cli.programs import Shell
from tests.support.rpc import RpcError, eventually, text_of
from tests.support.scripted_agent import script

DAY = 86400


@pytest.mark.sqlite
async def test_a_backup_of_a_live_bridge_restores(bridge, socket, start_bridge, tmp_path):
    token = await bridge.add_user("alice")
    alice = await bridge.connect(token)
    await alice.turn("remember me")
    await socket.turn(script("while not cancelled.wait(0.001): say('x')"), wait=False)
    (restored := tmp_path / "restored" / "data").mkdir(parents=True)
    with Shell(bridge.work, bridge.environ) as shell:
        assert (await shell.run("backup", str(copy := restored / "bridge.db"))).status == 0
        assert "already exists" in (await shell.run("backup", str(copy))).stderr.text
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600

    twin = await start_bridge(tmp_path / "restored")
    returning = await twin.connect(token)
    assert await returning.log() == await alice.log()
    assert (await returning.turn("again"))["success"]
    assert (await twin.post("session.wait", sessionId="s"))["status"] == "interrupted"


async def test_a_lost_owner_token_is_reset_while_the_bridge_runs(start_bridge):
    bridge = await start_bridge(environ={"BRIDGE_AUTH_TOKEN": None})
    lost = await bridge.connect((bridge.data_dir / "token").read_text().strip())
    with Shell(bridge.work, bridge.environ) as shell:
        bridge.token = (await shell.run("token", "reset", "owner")).stdout.text.strip()
        assert "owner" in (await shell.run("user", "me")).stdout.text
        assert "no user 'nobody'" in (await shell.run("token", "reset", "nobody")).stderr.text
    await lost.websocket.wait_closed()
    await bridge.restart()
    assert (await bridge.post("user.me"))["name"] == "owner"


@pytest.mark.sqlite
async def test_a_store_is_copied_before_it_is_migrated(bridge, socket, tmp_path, monkeypatch):
    await socket.turn("kept")
    await bridge.stop()
    old = migrate.REVISIONS[-1]
    later = shutil.copytree(migrate._MIGRATIONS, tmp_path / "migrations")
    (later / "versions" / "9000_later.py").write_text(
        f"from alembic import op\nrevision, down_revision = '9000', {old!r}\n"
        "def upgrade(): op.execute('CREATE TABLE later (x INTEGER)')\n"
    )
    monkeypatch.setattr(migrate, "_MIGRATIONS", later)
    migrate.REVISIONS.append("9000")
    try:
        await bridge.start()
    finally:
        migrate.REVISIONS.pop()
    assert (await bridge.post("session.wait", sessionId="s"))["output"] == "echo: kept"
    with closing(sqlite3.connect(bridge.data_dir / f"bridge.db.format-{old}")) as copy:
        assert copy.execute("SELECT * FROM alembic_version").fetchall() == [(old,)]
        assert copy.execute("SELECT session_id FROM sessions").fetchall() == [("s",)]


async def test_nothing_is_deleted_by_default(socket, clock):
    turn = await socket.turn("hi")
    clock.advance(1000 * DAY)
    assert (await socket.turn("again"))["workingDirectory"] == turn["workingDirectory"]
    assert text_of(await socket.log()) == "echo: hiecho: again"


async def test_retention_takes_old_files_then_old_sessions(start_bridge, clock, tmp_path):
    config = {
        "retention": {"scratch": DAY, "sessions": 10 * DAY},
        "approvals": {"timeout": 99 * DAY},
    }
    socket = await (await start_bridge(**config)).connect()
    note = script("Path('note').touch(); say('x')")
    old = Path((await socket.turn(note, "old"))["workingDirectory"])
    repository = str(make_repository(tmp_path / "shop"))
    await socket.turn(note, "unsaved", workingDirectory=repository, isolation="worktree")
    await socket.turn(script("ask()"), "waiting", wait=False)
    await socket.pending_approval()

    async def names():
        return {session["sessionId"] for session in (await socket.call("session.list"))["sessions"]}

    clock.advance(2 * DAY)
    await eventually(lambda: not old.exists())
    assert await names() == {"old", "unsaved", "waiting"}
    await socket.turn("hi", "recent")
    await eventually(lambda: clock.has_timer(3600) or clock.advance(1))
    clock.advance(9 * DAY)
    await socket.session_with("recent", status="closed")
    assert await names() == {"unsaved", "waiting", "recent"}
    assert (await socket.turn(note, "recent"))["success"]


@pytest.mark.sqlite
@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="limits another process")
async def test_a_full_disk_refuses_work_loses_nothing_and_recovers(spawn_bridge):
    bridge = await spawn_bridge()
    socket = await bridge.connect()
    server = psutil.Process(bridge.process.pid)
    unlimited = server.rlimit(resource.RLIMIT_FSIZE)
    speaking = script("say('a'); wait_for('full'); say('b'); Path('spoken').touch()")
    running = socket.begin_turn(speaking, workingDirectory=str(bridge.work))
    await socket.event(delta="a")

    # No file of the bridge's can grow now, its log included.
    server.rlimit(resource.RLIMIT_FSIZE, (0, unlimited[1]))
    (bridge.work / "full").touch()
    await eventually((bridge.work / "spoken").exists)
    for _ in range(3):
        with pytest.raises(RpcError) as refusal:
            await socket.turn("refused", "other")
        assert (refusal.value.code, refusal.value.data["retryable"]) == ("STORE_UNAVAILABLE", True)
        await asyncio.sleep(0.05)
    assert (await socket.call("session.get", sessionId="s"))["status"] == "running"
    assert text_of(socket.events) == "a"

    server.rlimit(resource.RLIMIT_FSIZE, unlimited)
    assert (await running)["output"] == "ab"
    assert (await socket.turn("accepted", "other"))["output"] == "echo: accepted"

    await socket.turn(script("cancelled.wait()"), wait=False)
    await socket.session_with(waitingOn="agent")
    server.rlimit(resource.RLIMIT_FSIZE, (0, unlimited[1]))
    assert await bridge.stop() == 0
