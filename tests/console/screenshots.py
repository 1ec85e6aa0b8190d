"""Draw docs/console.png from a real bridge with a scripted agent: `make screenshot`."""

import argparse
import asyncio
import tempfile
from itertools import product
from pathlib import Path

from orchestrator.clock import Clock
from tests.console import scene
from tests.console.browser import DESKTOP, PHONE, chromium, new_page, sign_in
from tests.support.harness import REPOSITORY, LocalBridge

STILL = {"animations": "disabled"}


async def draw_all(browser, bridge, views, directory):
    sizes = {"desktop": DESKTOP, "phone": PHONE}
    visitors = [(bridge.token, views), (await bridge.add_user("new"), scene.EMPTY_VIEWS)]
    for size, theme, (token, own) in product(sizes, ("light", "dark"), visitors):
        async with new_page(browser, bridge.url, color_scheme=theme, **sizes[size]) as page:
            await scene.show(page, "sessions", "Sign in")
            await page.screenshot(path=directory / f"sign-in-{size}-{theme}.png", **STILL)
            await sign_in(page, token)
            for name, view in own.items():
                await scene.show(page, *view)
                await page.screenshot(path=directory / f"{name}-{size}-{theme}.png", **STILL)


async def draw_one(browser, bridge, views):
    frame = {"viewport": {"width": 1280, "height": 1080}, "device_scale_factor": 1.5}
    async with new_page(browser, bridge.url, **frame) as page:
        await sign_in(page, bridge.token)
        await scene.show(page, *views["session"])
        await page.screenshot(path=REPOSITORY / "docs" / "console.png", **STILL)


async def main(directory):
    with tempfile.TemporaryDirectory(prefix="") as scratch:
        root = Path(scratch)
        async with (
            LocalBridge(root, scene.settings(root), Clock()) as bridge,
            chromium() as browser,
        ):
            views = await scene.stage(bridge)
            if directory:
                await draw_all(browser, bridge, views, directory)
            else:
                await draw_one(browser, bridge, views)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", type=Path, metavar="DIRECTORY", help="draw every view, in here")
    asyncio.run(main(parser.parse_args().all))
