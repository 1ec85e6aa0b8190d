"""A throwaway PostgreSQL server on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg


def programs():
    """The directory of the server's programs: the one that `make test-all` found or installed."""
    tools = Path(os.environ.get("ACP_BRIDGE_TOOLS", ".tools"))
    return (tools / "postgres" / "bin").resolve()


class Postgres:
    def __init__(self, **settings):
        # Tests end the server by signal and never by power cut, so nothing needs to reach the disk.
        self._settings = {"fsync": "off", "unix_socket_directories": "''"} | settings
        self._names = (f"test{number}" for number in itertools.count())
        # PostgreSQL refuses to run as root.
        self._as = {"user": "nobody", "group": 65534} if os.geteuid() == 0 else {}

    def __enter__(self):
        self._directory = Path(tempfile.mkdtemp(prefix="postgres-"))
        if self._as:
            shutil.chown(self._directory, **self._as)
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        self._run("initdb", "--no-sync", "--auth=trust", "--username=bridge", "--encoding=UTF8")
        self.start()
        return self

    def __exit__(self, *_):
        if (self._directory / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._directory)

    def start(self):
        settings = {"port": self.port, "listen_addresses": "127.0.0.1"} | self._settings
        options = " ".join(f"-c {name}={value}" for name, value in settings.items())
        self._run("pg_ctl", "start", "--wait", "-l", self._directory / "log", "-o", options)

    def stop(self):
        """As a crash does: with no checkpoint, and no word to its clients."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def pid(self):
        return int((self._directory / "data" / "postmaster.pid").read_text().split()[0])

    def new_database(self):
        name = next(self._names)
        self.query(self._url("postgres"), f"CREATE DATABASE {name}")
        return self._url(name)

    def query(self, url, statement):
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _url(self, name):
        return f"postgresql://bridge@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        command = [programs() / program, "-D", self._directory / "data", *arguments]
        options = {"cwd": self._directory, "env": {"LANG": "C.UTF-8"}} | self._as
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
