import os
from pathlib import Path

import pytest

from tests.console import scene
from tests.console.browser import DESKTOP, IN_BROWSER, PHONE, sign_in

pytestmark = IN_BROWSER

AUDIT = """async () => {
    const { violations } = await axe.run({ resultTypes: ["violations"] });
    const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
    const found = serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
    const main = document.querySelector("main");
    return main.scrollWidth > main.clientWidth ? [...found, "it scrolls sideways"] : found;
}"""


@pytest.mark.parametrize(("size", "theme"), [(DESKTOP, "light"), (PHONE, "dark")])
async def test_axe_finds_nothing_serious_in_any_view(start_bridge, tmp_path, visit, size, theme):
    bridge = await start_bridge(**scene.settings(tmp_path))
    views = await scene.stage(bridge)
    page = await visit(bridge, token=None, color_scheme=theme, reduced_motion="reduce", **size)
    axe = Path(os.environ["ACP_BRIDGE_TOOLS"], "axe-core/node_modules/axe-core/axe.min.js")
    await page.evaluate(axe.read_text())

    await scene.show(page, "sessions", "Sign in")
    found = {"sign-in": await page.evaluate(AUDIT)}
    await sign_in(page, bridge.token)
    for name, view in views.items():
        await scene.show(page, *view)
        found[name] = await page.evaluate(AUDIT)
    assert {name: faults for name, faults in found.items() if faults} == {}
