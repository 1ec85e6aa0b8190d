import re

from playwright.async_api import expect

from tests.console.browser import IN_BROWSER, button
from tests.support.rpc import eventually
from tests.support.scripted_agent import script

pytestmark = IN_BROWSER


async def stage(socket, title, **params):
    return (await socket.call("approval.stage", title=title, **params))["approvalId"]


async def status_of(socket, approval_id):
    return (await socket.call("approval.get", approvalId=approval_id))["status"]


async def test_an_allow_from_the_inbox_lets_the_command_run(bridge, socket, visit):
    page = await visit(bridge, "approvals")
    await expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    turn = socket.begin_turn("run: echo it ran", provider="demo")
    await expect(page.locator(".command")).to_have_text("echo it ran")
    await expect(page.get_by_role("article")).to_contain_text(re.compile(r"(59m|1h) left"))
    await expect(page).to_have_title("(1) Approvals · acp-bridge")

    await page.get_by_label("Comment", exact=True).fill("Harmless")
    await button(page, "Allow").click()
    assert "it ran" in (await turn)["output"]
    await expect(page).to_have_title("Approvals · acp-bridge")
    await page.get_by_role("link", name="History").click()
    await page.get_by_role("link", name="echo it ran").click()
    await expect(page.locator(".timeline li").last).to_contain_text("owner allowed it")
    await expect(page.locator(".timeline blockquote")).to_have_text("Harmless")


async def test_a_transfer_moves_the_decision_to_another_user(bridge, visit):
    alice_token, bob_token = await bridge.add_user("alice"), await bridge.add_user("bob")
    turn = (await bridge.connect(alice_token)).begin_turn(script("say(ask('make deploy'))"))
    alice = await visit(bridge, "approvals", alice_token)
    bob = await visit(bridge, "approvals", bob_token)
    await button(alice, "Transfer…").click()
    dialog = alice.get_by_role("dialog")
    await dialog.get_by_label("To", exact=True).select_option("bob")
    await dialog.get_by_label("Comment").fill("You know this service")
    await button(dialog, "Transfer").click()
    await expect(alice.get_by_text("Waiting for bob.")).to_be_visible()
    await expect(button(alice, "Allow")).to_be_hidden()

    await bob.get_by_role("link", name="alice’s scripted agent wants to run a command").click()
    await expect(bob.locator(".timeline")).to_contain_text("alice transferred it to bob")
    await button(bob, "Allow").click()
    assert (await turn)["output"] == "o2"
    await expect(alice.get_by_text("Nothing is waiting for you")).to_be_visible()


async def test_hidden_characters_show_and_allow_waits_until_all_is_shown(bridge, socket, visit):
    code = r"say(ask('ls \u202egnp.\x1b[2K\r\u200b' + '\n' * 40 + 'x ' * 300_000 + '; TAIL'))"
    turn = socket.begin_turn(script(code))
    page = await visit(bridge, "approvals")
    await expect(page.locator(".command mark")).to_have_text(
        ["U+202E", "U+001B", "U+000D", "U+200B"]
    )
    await expect(button(page, "Allow")).to_be_disabled()
    await page.get_by_label("Select for a batch").check()
    await expect(button(page, "Allow selected")).to_be_disabled()

    await button(page, "Show all of it").click()
    await expect(button(page, "Allow selected")).to_be_enabled()
    assert (await page.locator(".command").text_content()).endswith("x " * 300_000 + "; TAIL")
    await page.keyboard.press("Shift+D")
    assert (await turn)["output"] == "o3"


async def test_a_batch_decides_only_what_is_selected(bridge, socket, visit):
    ids = [await stage(socket, title) for title in ("one", "two", "three")]
    page = await visit(bridge, "approvals")
    await expect(page.get_by_role("article")).to_have_count(3)
    await page.keyboard.press("Shift+A")
    await page.keyboard.type("jxjjx")
    await button(page, "Deny selected").click()
    await expect(page.locator(".request")).to_have_text(["two"])
    assert [await status_of(socket, each) for each in ids] == ["denied", "pending", "denied"]


async def test_a_delegate_decides_until_the_delegation_is_revoked(bridge, socket, visit):
    bob = await visit(bridge, "approvals", await bridge.add_user("bob"))
    await stage(socket, "Rotate the keys")
    owner = await visit(bridge, "approvals")
    await button(owner, "Delegate…").click()
    await button(owner, "Delegate").click()
    await expect(button(bob, "Allow")).to_be_visible()
    await button(owner, "Revoke").click()
    await expect(bob.get_by_text("Nothing is waiting for you")).to_be_visible()


async def test_two_person_control_takes_a_second_user(bridge, socket, visit):
    token = await bridge.add_user("carol", "approver")
    gate = await stage(socket, "Drop the table", level="P3")
    owner = await visit(bridge, f"approvals/{gate}")
    await button(owner, "Allow").click()
    await expect(owner.get_by_text("Waiting for carol.")).to_be_visible()
    carol = await visit(bridge, f"approvals/{gate}", token)
    await expect(carol.get_by_text("Allowed so far by owner.")).to_be_visible()
    await button(carol, "Allow").click()
    await expect(owner.locator(".badge")).to_have_text("Allowed")


async def test_a_question_is_answered_in_the_transcript(bridge, socket, visit):
    options = [{"optionId": name, "name": name, "kind": "allow_once"} for name in ("Tea", "Milk")]
    await socket.turn(script(f"say(ask('Which?', {options}, rawInput={{}}))"), wait=False)
    page = await visit(bridge, "sessions/s")
    await button(page, "Milk").click()
    await expect(page.locator(".answer")).to_have_text("Milk")


async def test_a_notification_comes_only_if_it_was_asked_for(bridge, socket, visit):
    page = await visit(bridge, "approvals")
    # A headless browser has no desktop to show one on, and never loses the focus.
    await page.evaluate("""() => {
        document.hasFocus = () => false;
        window.shown = [];
        window.Notification = class {
            static permission = "granted";
            static requestPermission() {}
            constructor(title, { body }) { shown.push(`${title}: ${body}`); }
        };
    }""")
    await stage(socket, "unwanted")
    await expect(page.get_by_role("article")).to_have_count(1)
    await page.get_by_label("Notify me").check()
    await stage(socket, "wanted")
    assert await eventually(lambda: page.evaluate("shown")) == ["owner needs an approval: wanted"]
