"""Debian's Chromium, with pages that record whatever a sound console never does."""

import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

PATIENCE_MS = 30_000
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 780}, "is_mobile": True, "has_touch": True}
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
IN_BROWSER = [pytest.mark.real, pytest.mark.asyncio(loop_scope="session")]

expect.set_options(timeout=PATIENCE_MS)


@asynccontextmanager
async def chromium():
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH: run `make tools`"
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=program, args=QUIET) as browser,
    ):
        yield browser


@asynccontextmanager
async def new_page(browser, url, **options):
    """A page in a profile of its own. Fails on a script error, or a breach of the page's policy."""
    options = DESKTOP | {"locale": "en-GB", "timezone_id": "UTC", "base_url": f"{url}/"} | options
    faults = []

    def note(message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            faults.append(message.text)

    async with await browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        context.on("console", note)
        yield await context.new_page()
    assert not faults, "\n".join(faults)


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


async def sign_in(page, token, route="sessions"):
    await page.goto(f"#/{route}")
    await page.get_by_label("Token or sign-in link").fill(token)
    await button(page, "Sign in").click()
    await expect(page.locator("main h1")).not_to_have_text("Sign in to acp-bridge")
