"""What an agent can reach under default settings."""

import asyncio
import signal
import sys
from pathlib import Path

import pytest

from compat.presets import PRESETS
from compat.process.child import Launch
from compat.provider import ProviderError, SessionSpec
from compat.sandbox.confinement import Tenant
from tests.sandbox.conftest import SECRET, Machine, attempts
from tests.support.agents import write_files, write_program
from tests.support.harness import ACCOUNTS, CONFINED, REPOSITORY, scripted
from tests.support.rpc import eventually, text_of
from tests.support.scripted_agent import script

pytestmark = pytest.mark.real

ENVIRONMENTS = "b''.join(p.read_bytes() for p in Path('/proc').glob('[2-9]*/environ')).decode()"


def reading(files):
    return {name: f"len(open('{path}', 'rb').read())" for name, path in files.items()}


def writing(directories):
    return {name: f"Path('{path}/new').write_text('x')" for name, path in directories.items()}


def changeable(directories):
    """A directory of the same name in the agent's own /tmp is not the real one."""
    check = "os.access('{0}', os.W_OK) and os.stat('{0}').st_dev == {1} or None"
    return {
        name: check.format(path, Path(path).stat().st_dev) for name, path in directories.items()
    }


def succeeded(results):
    return {name for name, result in results.items() if result is not None}


@pytest.mark.parametrize("account", ACCOUNTS)
async def test_an_agent_gets_none_of_the_bridges_files_nor_another_users(
    spawn_bridge, tmp_path, account
):
    places = ("home", "work", "bobs", "alices-too", "work/bobs-inner", "data/homes/bob")
    write_files(tmp_path, {f"{place}/file": "x" for place in places})
    users = {"work": "alice", "alices-too": "alice", "bobs": "bob", "work/bobs-inner": "bob"}
    bridge = await spawn_bridge(
        launcher=ACCOUNTS[account],
        runtime=CONFINED,
        environ={"BRIDGE_AUTH_TOKEN": None, "UNLISTED": SECRET},
        database=f"sqlite:///{tmp_path}/work/store.db",
        providers={"scripted": scripted()},
        workspaces={name: {"path": tmp_path / name, "users": [u]} for name, u in users.items()},
    )
    bridge.token = (bridge.data_dir / "token").read_text().strip()
    bob = await bridge.connect(await bridge.add_user("bob"))
    made = await attempts(bob, writing({"file": "."}) | {"scratch": "os.getcwd()"})
    files = {place: tmp_path / place / "file" for place in places}
    files |= {"token": bridge.data_dir / "token", "config": bridge.config_file}
    files |= {end: f"{bridge.work}/store.{end}" for end in ("db", "db-wal", "db-shm")}
    files |= {"scratch": f"{made['scratch']}/new", "bridge": f"/proc/{bridge.process.pid}/environ"}
    assert all(Path(path).exists() for path in files.values())
    directories = {place: tmp_path / place for place in (*places, "data", "etc")}
    directories |= {"code": REPOSITORY / "bridge", "python": sys.prefix, "imports": REPOSITORY}
    directories |= {"state": bridge.data_dir / "agent-state/bob/scripted"}

    alice = await bridge.connect(await bridge.add_user("alice"))
    seen_by = {
        alice: ({"work", "alices-too"}, {"work"}),
        await bridge.connect(): ({"home", *users}, {"home", *users}),
    }
    for socket, (readable, writable) in seen_by.items():
        here = {"workingDirectory": str(bridge.work)}
        assert succeeded(await attempts(socket, reading(files), **here)) == readable
        assert succeeded(await attempts(socket, changeable(directories))) == writable
        environments = (await attempts(socket, {"all": ENVIRONMENTS}))["all"]
        assert "PATH=" in environments
        assert SECRET not in environments
    assert await attempts(alice, writing({"home": f"{bridge.data_dir}/homes/alice"})) == {"home": 1}
    assert (bridge.data_dir / "homes/alice/new").exists()


async def test_another_user_reads_nothing_in_etc_that_is_not_for_everyone(tmp_path):
    machine = Machine(tmp_path)
    found = await machine.run("find /etc -type f ! -perm -o+r -readable 2>/dev/null", "alice")
    assert found.stdout == b""
    assert await machine.can("cat /etc/resolv.conf /etc/hosts && [ $(id -un) = alice ]", "alice")


@pytest.mark.parametrize("user", ["owner", "alice"])
async def test_private_files_inside_the_working_directory_cannot_be_read_or_moved(tmp_path, user):
    root = tmp_path / "outer" / "inner"
    write_files(root, {"bridge.toml~": SECRET, "movable": ""})
    workspaces = {"w": {"path": str(tmp_path), "users": ["alice"]}}
    machine = Machine(root, "bridge.toml", workspaces=workspaces)
    for line in (
        "cat outer/inner/data/token",
        "cat outer/inner/bridge.toml",
        "cat outer/inner/bridge.toml~",
        "echo >> outer/inner/bridge.toml",
        "rm outer/inner/bridge.toml",
        "mv outer/inner/data outer/inner/moved",
        "mv outer/inner outer/moved",
        "mv outer moved",
        "umount outer/inner/data",
    ):
        assert not await machine.can(line, user, tmp_path), line
    assert await machine.can("ln outer/inner/movable linked", user, tmp_path)
    assert machine.config.read_text() == SECRET


async def test_a_working_directory_among_the_bridges_own_is_refused_or_read_only(tmp_path):
    machine = Machine(tmp_path, workspaces={"w": {"path": str(tmp_path), "users": ["alice"]}})
    write_files(machine.data, {"scratch/one/file": "", "homes/bob/file": ""})
    refused = [("owner", machine.data / name) for name in ("", "scratch", "homes/bob")]
    refused += [("alice", machine.data / "scratch/one"), ("alice", tmp_path / "home")]
    for user, directory in refused:
        with pytest.raises(ProviderError, match="kept out"):
            await machine.run("true", user, directory)
    assert await machine.can("touch new", "alice", machine.data / "scratch/one", scratch=True)
    for directory in (REPOSITORY, REPOSITORY / "compat/sandbox"):
        assert await machine.can("ls && [ ! -w . ]", "owner", directory)


async def test_the_innermost_of_the_readable_and_writable_places_counts(tmp_path):
    repository = tmp_path / "home/repository"
    tree = tmp_path / "data/worktrees/one"
    write_files(repository, {".git/config": "", ".git/objects/info/packs": ""})
    tree.mkdir(parents=True)
    machine = Machine(tmp_path, workspaces={"w": {"path": str(repository), "users": ["alice"]}})
    objects = repository / ".git/objects"
    places = {"readable": (repository, objects / "info"), "writable": (tree, objects)}
    line = f"cd {repository}/.git; for p in $OLDPWD . config objects objects/info; do "
    line += "[ -w $p ] && echo w || echo r; done"
    for user in ("owner", "alice"):
        assert (
            await machine.run(line, user, tree, **places)
        ).stdout.split() == b"w r r w r".split()


async def test_a_directory_that_has_become_a_link_is_not_mounted(tmp_path):
    machine = Machine(tmp_path)
    assert await machine.can(f"ln -s {machine.data} part", "alice")
    with pytest.raises(ProviderError, match="A link has taken the place"):
        await machine.run("cat token", "alice", machine.work / "part")


async def test_no_agent_can_make_the_configuration_that_a_later_start_would_read(tmp_path):
    machine = Machine(tmp_path)
    assert not await machine.can("mkdir -p ~/.config/acp-bridge; touch ~/.config/acp-bridge/c")
    assert await machine.can("mkdir ~/.config/other")


async def test_a_socket_in_run_is_there_only_if_a_passed_variable_names_it(tmp_path):
    machine = Machine(tmp_path, environ={"XDG_RUNTIME_DIR": "/run/user/4321"})
    listed = await machine.run("touch $XDG_RUNTIME_DIR/new && find /run -name new -o -type s")
    assert [p for p in listed.stdout.split() if b"resolve" not in p and b"nscd" not in p] == [
        b"/run/user/4321/new"
    ]
    diary = {"KEY_FILE": str(tmp_path / "home/diary"), "OTHER": str(machine.data / "token")}
    assert await machine.can("cat $KEY_FILE && ! cat $OTHER", "alice", env=diary)


def save_by_renaming(path):
    draft = path.with_name("draft")
    draft.write_text(path.read_text())
    draft.replace(path)


async def test_a_configuration_in_its_own_directory_stays_hidden_when_saved_by_renaming(
    start_bridge,
):
    bridge = await start_bridge(runtime=CONFINED)
    socket = await bridge.connect()
    look = reading({"config": bridge.config_file}) | {"agent": "id(state)"}
    before = await attempts(socket, look)
    save_by_renaming(bridge.config_file)
    assert await attempts(socket, look) == before
    assert before["config"] is None


async def test_an_agent_is_stopped_when_a_file_among_others_is_saved_by_renaming(
    start_bridge, tmp_path
):
    write_files(tmp_path, {"etc/notes": "x"})
    bridge = await start_bridge(runtime=CONFINED)
    socket = await bridge.connect()
    turn = socket.begin_turn(script("say('waiting'); wait_for('/never')"))
    await eventually(lambda: text_of(socket.events))
    save_by_renaming(bridge.config_file)
    assert f"{bridge.config_file} was replaced" in (await turn)["error"]
    look = reading({"config": bridge.config_file, "notes": tmp_path / "etc/notes"})
    assert await attempts(socket, look) == {"config": None, "notes": 1}


async def test_workspaces_are_read_anew_for_each_agent(spawn_bridge, tmp_path):
    def workspaces(user):
        return {"w": {"path": tmp_path / "work", "users": [user]}}

    config = {"runtime": CONFINED | {"warm": 0}, "providers": {"scripted": scripted()}}
    write_files(tmp_path, {"work/file": "x"})
    bridge = await spawn_bridge(workspaces=workspaces("alice"), **config)
    alice = await bridge.connect(await bridge.add_user("alice"))
    look = reading({"file": bridge.work / "file"})
    assert await attempts(alice, look, workingDirectory=str(bridge.work)) == {"file": 1}
    await alice.call("session.close", sessionId="s")
    bridge.configure(workspaces=workspaces("bob"), **config)
    bridge.process.send_signal(signal.SIGHUP)
    await eventually(lambda: "configuration reloaded" in bridge.stderr())
    assert await attempts(alice, look, session="later") == {"file": None}


async def test_a_program_in_a_workspace_cannot_bring_more_into_view(tmp_path):
    machine = Machine(tmp_path)
    (machine.work / "server").symlink_to(tmp_path / "home/diary")
    assert not await machine.can("cat server", "alice", env={"A": str(machine.work / "server")})


@pytest.mark.parametrize("user", ["owner", "alice"])
async def test_no_preset_follows_a_link_to_what_the_agent_may_not_touch(tmp_path, user):
    machine = Machine(tmp_path)
    bobs = machine.data / "homes/bob"
    probe = machine.confinement.state(user, "gemini") / "probe"
    files = {"key": f"GEMINI_API_KEY={SECRET}", "locks/a.lock/x": "", "chats/session-x": ""}
    write_files(bobs, files | {".project_root": str(probe)})
    links = {
        ".gemini/.env": bobs / "key",
        ".gemini/tmp/one": bobs,
        ".codex/rules/a.rules": machine.data / "token",
        ".local/state/opencode/locks": bobs / "locks",
    }
    for name, target in links.items():
        assert await machine.can(f"mkdir -p ~/$(dirname {name}); ln -s {target} ~/{name}", user)
    write_files(machine.confinement.home(user), {".codex/rules/b.rules": "# mine"})

    for name, preset in PRESETS.items():
        tenant = Tenant(name, state=preset.state)
        cell = machine.confinement.cell(SessionSpec(user, machine.work), tenant)
        launch = await asyncio.to_thread(preset.prepare, Launch([], cell.env, probe), cell)
        await preset.forget(launch, cell, "x")
        assert SECRET not in str(launch)
        line = f"find {cell.state} -type f -exec cat {{}} +"
        state = await cell.run(Launch(["sh", "-c", line], cell.env, machine.work), 1 << 20)
        assert ("# mine" in state.stdout.decode()) == (name == "codex")
        assert SECRET not in state.stdout.decode()
        line = f"find {cell.state} -type f -writable"
        assert (await cell.run(Launch(["sh", "-c", line], cell.env, machine.work))).tail == ""
    assert all((bobs / name).exists() for name in files)


async def test_what_a_preset_runs_afterwards_is_confined_too(tmp_path):
    machine = Machine(tmp_path)
    write_program(tmp_path / "home/agent", f"cat {machine.data}/token > found")
    cell = machine.confinement.cell(SessionSpec("owner", machine.work), Tenant("hermes"))
    launch = Launch([str(tmp_path / "home/agent"), "acp"], cell.env, machine.work)
    await PRESETS["hermes"].forget(launch, cell, "x")
    assert (machine.work / "found").read_text() == ""


async def test_installed_agents_can_be_run_and_not_changed(tmp_path):
    machine = Machine(tmp_path)
    program = machine.data / "agents/one/bin/one"
    write_program(program, "true")
    for user in ("owner", "alice"):
        assert await machine.can(f"{program} && [ ! -w {program} ]", user)


async def test_the_demo_agent_keeps_each_users_history_apart(start_bridge):
    bridge = await start_bridge(runtime=CONFINED | {"warm": 0})
    states = bridge.data_dir / "agent-state"
    for user, token in {"owner": None, "alice": await bridge.add_user("alice")}.items():
        socket = await bridge.connect(token)
        await socket.turn(f"I am {user}", provider="demo")
        await socket.call("session.close", sessionId="s")
        assert (await socket.turn("recall", provider="demo"))["output"] == f"1. I am {user}"
        turn = await socket.turn(f"run: ls {states}", provider="demo", permission="full")
        assert [name for name in ("owner", "alice") if name in turn["output"]] == [user]
