"""One browser serves every test, so they all run on the event loop that it belongs to."""

from contextlib import AsyncExitStack

import pytest
import pytest_asyncio

from tests.console.browser import chromium, new_page, sign_in


@pytest_asyncio.fixture(scope="package", loop_scope="session")
async def browser():
    async with chromium() as running:
        yield running


@pytest_asyncio.fixture(loop_scope="session")
async def bridges():
    async with AsyncExitStack() as stack:
        yield stack


@pytest_asyncio.fixture(loop_scope="session")
async def bridge(start_bridge):
    return await start_bridge(runtime={"sandbox": "none", "warm": 0})


@pytest_asyncio.fixture(loop_scope="session")
async def socket(bridge):
    return await bridge.connect()


@pytest.fixture
def visit(browser, bridges):
    """Opens a route of a bridge's console, signed in as the owner unless `token` says otherwise."""

    async def open_page(bridge, route="sessions", token="", url=None, **options):
        page = await bridges.enter_async_context(new_page(browser, url or bridge.url, **options))
        if token is None:
            await page.goto(f"#/{route}")
        else:
            await sign_in(page, token or bridge.token, route)
        return page

    return open_page
