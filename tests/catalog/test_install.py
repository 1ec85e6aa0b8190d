"""Installing, with scripts in place of Node and npm. `make test-all` installs the real agents."""

import fcntl
import subprocess

import pytest

from catalog.install import PINNED, install_agent
from contract.errors import SetupError
from tests.support.agents import write_program

NPM = """
mkdir -p "$3/node_modules/.bin"
printf '#!/usr/bin/env node\\n%s\\n' "{program}" > "$3/node_modules/.bin/codex-acp"
"""
WORKING_NPM = NPM.format(program="echo $*")


def toolchain(directory, monkeypatch, version="v24.0.0", npm=WORKING_NPM):
    node = f'[ "$1" = -p ] && echo "{version} $0" && exit\necho {version}; exec /bin/sh "$@"'
    write_program(directory / "node", node)
    write_program(directory / "npm", npm)
    monkeypatch.setenv("PATH", f"{directory}:/usr/bin:/bin")


def output_of(program):
    return subprocess.check_output([program], text=True)


def test_the_pinned_version_is_installed_and_keeps_its_node(tmp_path, monkeypatch):
    toolchain(tmp_path / "new node", monkeypatch)
    progress = []
    program = install_agent("codex", tmp_path / "data", progress.append)
    assert program == tmp_path / "data/agents/codex/bin/codex-acp"
    assert any(PINNED["codex"].version in line for line in progress)
    toolchain(tmp_path / "old", monkeypatch, "v18.0.0")
    assert output_of(program).startswith("v24.0.0\n")
    assert f"codex-acp@{PINNED['codex'].version}" in output_of(program)


def test_an_old_node_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    toolchain(tmp_path / "bin", monkeypatch, "v20.3.0")
    with pytest.raises(SetupError, match=r"needs Node 24 or newer, but .* is v20\.3\.0\. Put Node"):
        install_agent("codex", tmp_path / "data", print)
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("npm", "cause"),
    [("echo no network; exit 1", "no network"), (NPM.format(program="exit 7"), "code 7")],
    ids=["npm fails", "the program fails"],
)
def test_a_failed_install_leaves_the_earlier_one_working(tmp_path, monkeypatch, npm, cause):
    toolchain(tmp_path / "bin", monkeypatch)
    install_agent("codex", tmp_path, print)
    program = install_agent("codex", tmp_path, print)
    before = output_of(program)
    toolchain(tmp_path / "bin", monkeypatch, npm=npm)
    with pytest.raises(SetupError, match=cause):
        install_agent("codex", tmp_path, print)
    assert output_of(program) == before
    assert len(list(tmp_path.glob("agents/.codex/*/"))) == 1


def test_two_installs_of_one_agent_do_not_overlap(tmp_path, monkeypatch):
    toolchain(tmp_path / "bin", monkeypatch)
    install_agent("codex", tmp_path, print)
    with (tmp_path / "agents/.codex/lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(SetupError, match="Another install"):
            install_agent("codex", tmp_path, print)


def test_an_unknown_name_lists_the_known_ones(tmp_path):
    with pytest.raises(SetupError, match="codex, opencode, gemini, hermes, claude"):
        install_agent("../x", tmp_path, print)
