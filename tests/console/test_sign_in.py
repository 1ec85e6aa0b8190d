import pytest
from playwright.async_api import expect

from tests.cli.link import Link
from tests.console.browser import IN_BROWSER, button, sign_in
from tests.support.scripted_agent import script

pytestmark = IN_BROWSER


async def link_route(bridge, **params):
    return (await bridge.post("user.link", **params))["url"].partition("#/")[2]


async def test_a_link_signs_in_once_and_leaves_no_secret_in_an_address(bridge, visit):
    route = await link_route(bridge)
    page = await visit(bridge, route, token=None)
    await expect(page.get_by_text("No sessions yet")).to_be_visible()

    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    page.on("websocket", lambda websocket: addresses.append(websocket.url))
    await page.reload()
    await expect(page.get_by_text("No sessions yet")).to_be_visible()
    addresses += await page.evaluate("navigation.entries().map((entry) => entry.url)")
    token = await page.evaluate("JSON.parse(Object.values(localStorage)[0]).token")
    assert bridge.socket_url in addresses
    assert not [each for each in addresses if token in each or route in each]

    second = await visit(bridge, route, token=None)
    await expect(second.get_by_role("alert")).to_have_text(
        "That link has been used, or has expired."
    )


async def test_a_wrong_token_is_explained_and_a_right_one_lasts_until_sign_out(bridge, visit):
    page = await visit(bridge, "account", token=None)
    for typed, problem in [("wrong", "not valid"), ("two wörds", "Use a sign-in link")]:
        await page.get_by_label("Token or sign-in link").fill(typed)
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_contain_text(problem)

    await sign_in(page, bridge.token, "account")
    await button(page, "Sign out").click()
    await expect(button(page, "Sign in")).to_be_visible()
    assert await page.evaluate("localStorage.length") == 0


@pytest.mark.parametrize("way", ["pasted", "same tab", "other tab"])
async def test_a_webhooks_link_survives_signing_in_with_a_link(bridge, visit, way):
    gate = await bridge.post("approval.stage", title="Deploy the shop")
    page = await visit(bridge, f"approvals/{gate['approvalId']}", token=None)
    await expect(button(page, "Sign in")).to_be_visible()
    route = await link_route(bridge)
    if way == "pasted":
        await page.get_by_label("Token or sign-in link").fill(f"{bridge.url}/#/{route}")
        await page.keyboard.press("Enter")
    else:
        await (page if way == "same tab" else await page.context.new_page()).goto(f"#/{route}")
    await expect(page.get_by_role("article")).to_contain_text("Deploy the shop")


async def test_an_admin_makes_a_user_and_revoking_their_token_signs_them_out(bridge, visit):
    admin = await visit(bridge, "users")
    await button(admin, "New user").click()
    await admin.get_by_label("Name").fill("bob")
    await button(admin, "Create").click()
    token = await admin.get_by_role("textbox", name="Token for bob").input_value()
    await admin.keyboard.press("Escape")
    bob = await visit(bridge, "users", token)
    await expect(bob.get_by_text("This page is for admins")).to_be_visible()

    await admin.get_by_role("link", name="bob").click()
    await button(admin, "Edit").click()
    await admin.get_by_label("Tokens a day").fill("5000")
    await button(admin, "Save").click()
    await expect(admin.get_by_text("0 of 5K")).to_be_visible()
    await button(admin, "Revoke…").click()
    await button(admin, "Revoke").click()
    await expect(bob.get_by_role("alert")).to_contain_text("no longer valid")


class UnderPrefix(Link):
    """A proxy that serves the bridge under /team/, and nothing outside it."""

    async def _copy(self, reader, writer):
        class Rewritten:
            async def read(self, size):
                data = await reader.read(size)
                verb, _, rest = data.partition(b" ")
                if verb not in (b"GET", b"POST"):
                    return data
                return rest.startswith(b"/team/") and verb + b" " + rest.removeprefix(b"/team")

        await super()._copy(Rewritten(), writer)


async def test_it_works_under_a_path_prefix_downloads_included(bridge, bridges, socket, visit):
    proxy = await bridges.enter_async_context(UnderPrefix(bridge.url))
    await socket.turn(script("Path('report.html').write_text('<b>hi</b>'); say('done')"), "a/b c")
    page = await visit(bridge, await link_route(bridge), token=None, url=f"{proxy.url}/team")
    await page.get_by_role("link", name="#script").click()
    async with page.expect_download() as started:
        await page.get_by_role("button", name="report.html").click()
    download = await started.value
    assert download.suggested_filename == "report.html"
    assert (await download.path()).read_text() == "<b>hi</b>"
