"""Installing the release of an agent that its preset was tested with.

Each install goes into a directory of its own. `agents/NAME` is a link that is switched to it
only once the program has been seen to run.
"""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from compat.presets import PRESETS
from compat.presets.node import node_remedy, require_node
from compat.presets.preset import Package, installed_program
from contract.errors import SetupError

PINNED: dict[str, Package] = {
    name: preset.package for name, preset in PRESETS.items() if preset.package
}

STEP_TIMEOUT_SECONDS = 1800
PROGRESS_SECONDS = 10
ERROR_LINES = 4

Progress = Callable[[str], None]


def install_agent(name: str, data_dir: Path, progress: Progress) -> Path:
    """Install the pinned version and return its program. Blocks, and raises `SetupError`.

    If it fails, an earlier install is left as it was.
    """
    if name not in PINNED:
        raise SetupError(f"There is no agent {name} to install. Choose from: {', '.join(PINNED)}.")
    package = PINNED[name]
    node = None
    if package.node:
        try:
            node = require_node(name, package.node)
        except SetupError as error:
            raise SetupError(f"{error} {node_remedy(name, package.node)}") from None
        progress(f"Using Node at {node}")
    program = installed_program(data_dir.absolute(), name, PRESETS[name])
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        _install(package, node, program, progress)
    except OSError as error:
        raise SetupError(f"Cannot install {name}: {error.filename}: {error.strerror}.") from None
    return program


def _install(package: Package, node: Path | None, program: Path, progress: Progress) -> None:
    link = program.parents[1]
    releases = link.with_name(f".{link.name}")
    releases.mkdir(parents=True, exist_ok=True)
    with (releases / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(f"Another install of {link.name} is running. Wait for it.") from None
        release = Path(tempfile.mkdtemp(prefix=f"{package.version}-", dir=releases))
        try:
            progress(f"Installing {package.name} {package.version}")
            if node:
                _install_npm(package, node, release, program.name, progress)
            else:
                _install_pypi(package, release, progress)
            progress("Checking that it runs")
            with tempfile.TemporaryDirectory() as home:
                env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": home}
                _run([release / "bin" / program.name, "--version"], progress, env)
            (release / "link").symlink_to(release.relative_to(link.parent))
            (release / "link").replace(link)
        finally:
            for other in releases.iterdir():
                if other.is_dir() and other.resolve() != link.resolve():
                    shutil.rmtree(other, ignore_errors=True)


def _install_npm(
    package: Package, node: Path, release: Path, name: str, progress: Progress
) -> None:
    path = os.pathsep.join([str(node.parent), os.environ.get("PATH", os.defpath)])
    if (npm := shutil.which("npm", path=path)) is None:
        raise SetupError("There is no npm on PATH. Install it with Node, and try again.")
    flags = ["--no-audit", "--no-fund", f"--ignore-scripts={str(not package.scripts).lower()}"]
    pin = f"{package.name}@{package.version}"
    _run([npm, "install", "--prefix", release, *flags, pin], progress, {**os.environ, "PATH": path})
    entry = (release / "node_modules" / ".bin" / name).resolve(strict=True)
    with entry.open("rb") as file:
        is_script = file.read(2) == b"#!"
    # Naming Node here leaves PATH alone, so the agent's commands still get the user's own Node.
    command = shlex.join(map(str, [node, entry] if is_script else [entry]))
    launcher = release / "bin" / name
    launcher.parent.mkdir()
    launcher.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    launcher.chmod(0o755)


def _install_pypi(package: Package, release: Path, progress: Progress) -> None:
    _run([sys.executable, "-I", "-m", "venv", release], progress)
    pip = ["-I", "-m", "pip", "install", "--disable-pip-version-check", "--quiet"]
    _run([release / "bin" / "python", *pip, f"{package.name}=={package.version}"], progress)


def _run(command: list[str | Path], progress: Progress, env: dict[str, str] | None = None) -> None:
    name = Path(command[0]).name
    started = time.monotonic()
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=env,
        text=True,
        errors="replace",
    ) as process:
        try:
            while (output := _output_soon(process)) is None:
                elapsed = time.monotonic() - started
                if elapsed > STEP_TIMEOUT_SECONDS:
                    raise SetupError(f"{name} took over {STEP_TIMEOUT_SECONDS} s. Try again.")
                progress(f"Still working ({elapsed:.0f} s)")
        finally:
            process.kill()
    if process.returncode:
        last = " ".join(" ".join(output.strip().splitlines()[-ERROR_LINES:]).split())
        raise SetupError(
            f"{name} exited with code {process.returncode}: {last} Put that right and try again."
        )


def _output_soon(process: subprocess.Popen[str]) -> str | None:
    try:
        return process.communicate(timeout=PROGRESS_SECONDS)[0]
    except subprocess.TimeoutExpired:
        return None
