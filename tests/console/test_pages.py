import posixpath
import re

import pytest
from starlette.datastructures import Headers

from bridge.console.pages import console_response

BROWSER = {"accept": "text/html,application/xhtml+xml,*/*;q=0.8"}


def get(path, **headers):
    return console_response(path, Headers(BROWSER | headers))


def named_by_the_page():
    return re.findall(r'(?:href|src)="([^"]+)"', get("/").body.decode())


def test_the_root_is_the_console_only_for_a_browser():
    assert get("/").headers["content-type"] == "text/html; charset=utf-8"
    assert get("/", accept="*/*") is None


@pytest.mark.parametrize("path", ["/", "/console/main.js", "/console/icon.svg"])
def test_every_answer_carries_the_strict_policy(path):
    headers = get(path).headers
    policy = headers["content-security-policy"]
    assert {"default-src 'none'", "frame-ancestors 'none'"} <= set(policy.split("; "))
    assert not re.search(r"unsafe|\*|https?:", policy)
    assert headers["x-content-type-options"] == "nosniff"


def test_a_file_is_sent_again_only_if_it_differs():
    first = get("/console/main.js")
    known = {"if-none-match": f"W/{first.headers['etag']}"}
    assert first.headers["cache-control"] == "no-cache"
    assert get("/console/main.js", **known).status_code == 304
    assert get("/console/shell.js", **known).status_code == 200


@pytest.mark.parametrize("path", ["/console/", "/console/../pages.py", "/main.js", "/acp"])
def test_nothing_else_is_served(path):
    assert get(path) is None


def test_every_address_is_relative_and_leads_to_a_file():
    assert len(named_by_the_page()) > 10
    for address in named_by_the_page():
        assert not address.startswith("/")
        path = posixpath.normpath(f"/{address}")
        for module in re.findall(r'^import .* from "(.+)";$', get(path).body.decode(), re.M):
            assert module.startswith(".")
            assert get(posixpath.normpath(f"{posixpath.dirname(path)}/{module}")), (path, module)
