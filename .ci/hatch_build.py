"""A build hook that records the commit in wheels and source distributions."""

import json
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

STAMP = "bridge/build.json"


class StampHook(BuildHookInterface):
    scratch = None

    def initialize(self, version, build_data):
        # An editable install asks git each time, and a source distribution is stamped already.
        if version == "editable" or Path(self.root, STAMP).exists():
            return
        stamp = {
            "version": self.metadata.version,
            "commit": self.commit(),
            "buildDate": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        }
        self.scratch = tempfile.TemporaryDirectory()
        path = Path(self.scratch.name, "build.json")
        path.write_text(json.dumps(stamp))
        build_data["force_include"][str(path)] = STAMP

    def finalize(self, version, build_data, artifact_path):
        if self.scratch:
            self.scratch.cleanup()

    def commit(self):
        command = ["git", f"--git-dir={Path(self.root, '.git')}", "rev-parse", "HEAD"]
        try:
            return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
        except (OSError, subprocess.CalledProcessError):
            return "unknown"
