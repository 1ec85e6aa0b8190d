import asyncio

import pytest

from tests.support.postgres import Postgres

LEASE = 4


class Cluster:
    """Real server processes on one database, each with a data directory of its own."""

    def __init__(self, server, spawn, root):
        self.server = server
        self.url = server.new_database()
        self.shared = root / "shared"
        self.shared.mkdir()
        self._spawn, self._root = spawn, root

    async def start(self, *names, **config):
        config["runtime"] = {"lease": LEASE, "warm": 0} | config.get("runtime", {})
        config["environ"] = {"BRIDGE_DATABASE_URL": self.url} | config.get("environ", {})
        return await asyncio.gather(*(self._spawn(self._root / name, **config) for name in names))

    def query(self, statement):
        return self.server.query(self.url, statement)


@pytest.fixture
def own_postgres():
    """A server that the test may stop. Ask for it before `bridges`, so that it outlives them."""
    with Postgres() as server:
        yield server


@pytest.fixture
def cluster(postgres, spawn_bridge, tmp_path):
    return Cluster(postgres, spawn_bridge, tmp_path)


@pytest.fixture
def fragile_cluster(own_postgres, spawn_bridge, tmp_path):
    return Cluster(own_postgres, spawn_bridge, tmp_path)
