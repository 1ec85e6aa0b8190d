"""The project as a user installs it, from the last commit."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(clone):
    """`build` makes a source distribution and then the wheel from that, so both are tested."""
    run(sys.executable, "-m", "build", clone)
    [built] = (clone / "dist").glob("*.whl")
    return built


def git_url(clone):
    return f"git+{clone.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_knows_its_commit_and_runs_a_turn_outside_the_checkout(tmp_path, source):
    clone, venv, home = tmp_path / "clone", tmp_path / "venv", tmp_path / "home"
    run("git", "clone", "--quiet", ROOT, clone)
    commit = run("git", "rev-parse", "HEAD", cwd=clone).strip()
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--quiet", "-c", clone / "constraints.txt", source(clone))
    clone.rename(tmp_path / "gone")
    home.mkdir()
    program, data = venv / "bin/acp-bridge", home / "data"
    environment = {"HOME": str(home), "PATH": os.defpath, "BRIDGE_DATA_DIR": str(data)}
    outside = {"cwd": home, "env": environment}

    assert json.loads(run(program, "version", **outside))["commit"] == commit
    with subprocess.Popen([program, "serve", "--listen", "127.0.0.1:0"], **outside) as server:
        try:
            while not (data / "url").exists():
                assert server.poll() is None
                time.sleep(0.05)
            answer = run(program, "run", "hello", "--provider", "demo", **outside)
        finally:
            server.terminate()
    assert answer.startswith("You said: hello")
