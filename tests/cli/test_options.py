"""Where a command would connect, and with which token. Nothing here opens a connection."""

import pytest

from bridge.cli.exits import UsageError
from bridge.cli.options import Target
from bridge.client import TokenRefused


@pytest.fixture(autouse=True)
def clean_environment(tmp_path, monkeypatch):
    for name in ("BRIDGE_URL", "BRIDGE_AUTH_TOKEN", "BRIDGE_DATA_DIR", "BRIDGE_CONFIG_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "token").write_text("from-the-file\n")


def test_the_flag_beats_the_variable_then_the_file_then_the_default(tmp_path, monkeypatch):
    assert Target(data_dir=tmp_path).address == "http://127.0.0.1:8787"
    (tmp_path / "url").write_text("http://127.0.0.1:1\n")
    assert Target(data_dir=tmp_path).address == "http://127.0.0.1:1"
    monkeypatch.setenv("BRIDGE_URL", "http://127.0.0.1:2")
    assert Target(data_dir=tmp_path).address == "http://127.0.0.1:2"
    assert Target(data_dir=tmp_path, url="http://127.0.0.1:3").address == "http://127.0.0.1:3"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]", "0.0.0.0"])
def test_the_token_file_serves_a_bridge_on_this_machine(tmp_path, host):
    assert Target(data_dir=tmp_path, url=f"http://{host}:1").token == "from-the-file"


@pytest.mark.parametrize("host", ["bridge.invalid", "localhost.invalid", "127.0.0.1.invalid"])
def test_the_token_file_is_kept_from_any_other_bridge(tmp_path, monkeypatch, host):
    target = Target(data_dir=tmp_path, url=f"https://{host}")
    with pytest.raises(TokenRefused, match="BRIDGE_AUTH_TOKEN"):
        target.client()
    monkeypatch.setenv("BRIDGE_AUTH_TOKEN", "from-the-variable")
    assert target.token == "from-the-variable"


def test_the_address_that_the_local_bridge_announced_counts_as_this_machine(tmp_path):
    (tmp_path / "url").write_text("http://this-machine.invalid:1")
    assert Target(data_dir=tmp_path).token == "from-the-file"


def test_a_configuration_file_can_name_the_data_directory(tmp_path):
    (tmp_path / "config.toml").write_text(f'data_dir = "{tmp_path}"')
    assert Target(config=tmp_path / "config.toml").token == "from-the-file"


@pytest.mark.parametrize(
    "url",
    ["localhost:1", "ftp://localhost", "http://", "http://localhost:x", "http://a:b@localhost"],
)
def test_a_malformed_address_is_a_usage_error(tmp_path, url):
    with pytest.raises(UsageError, match="URL"):
        Target(data_dir=tmp_path, url=url).client()
