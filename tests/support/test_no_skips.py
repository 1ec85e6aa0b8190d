import os
import subprocess
import sys
from pathlib import Path

import pytest

SKIPS = {
    "marked": "@pytest.mark.skip\ndef test_skipped(): pass",
    "module": "pytest.importorskip('no_such_module')",
}


@pytest.mark.parametrize("kind", SKIPS)
def test_a_skip_fails_in_ci(tmp_path, kind):
    (tmp_path / "test_it.py").write_text(f"import pytest\n{SKIPS[kind]}")
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.no_skips", tmp_path]
    environment = os.environ | {"CI": "true", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    root = Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert done.returncode != 0
    assert "nothing may be skipped in CI" in done.stdout
