import re

from playwright.async_api import expect

from tests.cli.link import Link
from tests.console.browser import IN_BROWSER, button, sign_in
from tests.support.scripted_agent import script

pytestmark = IN_BROWSER

MARKUP = '<img src="/probe.png" onerror="window.ran = 1"><script>window.ran = 1</script>'


async def send(page, text):
    await page.get_by_label("Message", exact=True).fill(text)
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Message", exact=True)).to_have_value("")


async def test_a_turn_started_here_streams_with_its_plan_tools_and_usage(bridge, socket, visit):
    go_on = bridge.work / "go"
    page = await visit(bridge)
    await page.keyboard.press("n")
    await page.get_by_label("Agent", exact=True).select_option("scripted")
    await page.get_by_label("Permission").select_option("full")
    await page.get_by_label("Task").fill(
        script(f"""
            update("plan", entries=[{{"content": "Look around", "status": "in_progress"}}])
            update("tool_call", toolCallId="t", title="Edit a.txt", kind="edit")
            say("Half **wa")
            wait_for({str(go_on)!r})
            say("y** there")
            change = {{"type": "diff", "path": "a.txt", "oldText": "-- a\\n", "newText": "b\\n"}}
            update("tool_call_update", toolCallId="t", status="completed", content=[change])
            usage = {{"totalTokens": 1234}}
        """)
    )
    await button(page, "Start session").click()
    await expect(page.locator(".answer")).to_have_text("Half **wa")
    await expect(page.locator(".tool").get_by_label("Running")).to_be_visible()
    await expect(page.get_by_role("complementary")).to_contain_text("Look around")

    go_on.touch()
    await expect(page.locator(".answer strong")).to_have_text("way")
    await expect(page.locator(".diff .removed")).to_have_text("--- a")
    await expect(page.locator(".ending")).to_contain_text("1.2K tokens")
    await expect(page.get_by_role("complementary")).to_contain_text("1,234")
    [session] = (await socket.call("session.list"))["sessions"]
    assert session["permission"] == "full"


async def test_messages_queue_behind_a_turn_that_can_be_stopped(bridge, socket, visit):
    await socket.turn(script("say('busy'); wait_for('never')"), wait=False)
    page = await visit(bridge, "sessions/s")
    await expect(page.locator(".answer")).to_have_text("busy")
    await send(page, "second")
    await send(page, "third")
    queued = page.get_by_label("Queued messages").get_by_role("listitem")
    await expect(queued).to_contain_text(["second", "third"])
    await button(queued.first, "Remove").click()
    await expect(queued).to_have_count(1)

    await button(page, "Stop").click()
    await expect(page.locator(".answer")).to_have_text(["busy", "echo: third"])
    await expect(page.locator(".ending")).to_contain_text(["Cancelled", "Cancelled", "Completed"])


async def test_a_terminal_shows_its_output_and_can_be_stopped(bridge, socket, visit):
    command = r"printf '10%%\r\033[32mready\033[0m\n'; sleep 600"
    code = f"""
        made = request("terminal/create", command="sh", args=["-c", {command!r}])["result"]
        request("terminal/wait_for_exit", **made)
        say("it ended")
    """
    await socket.turn(script(code), permission="full", wait=False)
    page = await visit(bridge, "sessions/s")
    await expect(page.locator(".tool .output")).to_have_text("ready")
    await button(page, "Stop the command").click()
    await expect(page.locator(".answer")).to_have_text("it ended")
    await expect(page.locator(".tool .badge")).to_contain_text("SIG")


async def test_markup_from_an_agent_stays_text_and_loads_nothing(bridge, socket, visit):
    links = f"[a](javascript:ran=1) [b](//host/x) ![c]({bridge.url}/probe.png) [d](mailto:a@b.c)"
    code = f"""
        # {MARKUP}
        say({MARKUP!r} + "\\n\\n" + {links!r})
        change = {{"type": "diff", "path": {MARKUP!r}, "newText": {MARKUP!r}}}
        update("tool_call", toolCallId="t", title={MARKUP!r}, content=[change])
        update("plan", entries=[{{"content": {MARKUP!r}}}])
        ask({MARKUP!r})
    """
    page = await visit(bridge)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    await socket.turn(script(code), wait=False)
    await page.goto("#/sessions/s")

    for place in (".bubble", ".answer", ".tool-title", ".diff", ".plan-card", ".approval"):
        await expect(page.locator(place)).to_contain_text(MARKUP)
    await expect(page.locator(".answer a")).to_have_text(["Image: c", "d"])
    await expect(page.locator("main img, main script")).to_have_count(0)
    assert await page.evaluate("window.ran") is None
    assert not [url for url in asked if "probe" in url]


async def test_a_view_rides_out_a_crash_of_the_bridge(spawn_bridge, visit):
    bridge = await spawn_bridge(runtime={"sandbox": "none", "warm": 0})
    socket = await bridge.connect()
    code = "request('terminal/create', command='sleep', args=['600']); say('before'); ask()"
    await socket.turn(script(code), wait=False)
    await socket.decide("allow")
    page = await visit(bridge, "sessions/s")
    await expect(page.locator(".tool").get_by_label("Running")).to_be_visible()
    await expect(page).to_have_title(re.compile(r"^\(1\)"))
    await expect(button(page, "Allow")).to_be_visible()
    await page.get_by_label("Message", exact=True).fill("after it")

    await bridge.kill()
    await expect(page.get_by_text("Reconnecting…")).to_be_visible()
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_have_text("The bridge cannot be reached.")
    await bridge.start()
    await expect(page.locator(".ending")).to_contain_text("Interrupted")
    await expect(page.locator(".tool")).to_contain_text("Unfinished")
    await expect(page).to_have_title(re.compile("^#script"))
    await expect(button(page, "Allow")).to_be_hidden()
    await expect(page.get_by_text("Reconnecting…")).to_be_hidden()

    await button(page, "Send").click()
    await expect(page.locator(".answer")).to_have_text(["before", "echo: after it"])


async def test_text_comes_once_and_in_order_through_dropped_connections(
    bridge, bridges, socket, visit
):
    link = await bridges.enter_async_context(Link(bridge.url))
    code = f"""
        for part in range(4):
            for word in range(50):
                say(f"{{part}}.{{word}} ")
                time.sleep(0.002)
            wait_for({str(bridge.work)!r} + f"/go{{part}}")
    """
    await socket.turn(script(code), wait=False)
    page = await visit(bridge, "sessions/s", url=link.url)
    for part in range(4):
        await expect(page.locator(".answer")).to_contain_text(f"{part}.49")
        link.cut()
        (bridge.work / f"go{part}").touch()
    await expect(page.locator(".ending")).to_contain_text("Completed")
    words = [f"{part}.{word}" for part in range(4) for word in range(50)]
    await expect(page.locator(".answer")).to_have_text(" ".join(words))


async def test_a_message_sent_again_after_a_lost_reply_runs_once(bridge, socket, visit):
    await socket.turn("first")
    page = await visit(bridge, token=None)
    lost = []

    def relay(browser_end):
        def from_bridge(message):
            if '"resolvedProviderId"' in message and '"running"' in message and not lost:
                lost.append(message)
                return browser_end.close()
            return browser_end.send(message)

        browser_end.connect_to_server().on_message(from_bridge)

    await page.route_web_socket("**/acp", relay)
    await page.reload()
    await sign_in(page, bridge.token, "sessions/s")
    await page.get_by_label("Message", exact=True).fill("only once")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_have_text("The bridge cannot be reached.")
    await expect(page.locator(".ending")).to_have_count(2)
    await expect(page.get_by_text("Reconnecting…")).to_be_hidden()
    await send(page, "only once")
    prompts = [event["prompt"] for event in await socket.log() if event["type"] == "prompt"]
    assert prompts == ["first", "only once"]


async def test_a_long_session_is_drawn_in_part_and_all_of_it_can_be_reached(bridge, socket, visit):
    steps = "update('tool_call', toolCallId=str(n), title=f'Step {n}.', status='completed')"
    await socket.turn(script(f"for n in range(3000): {steps}"))
    page = await visit(bridge, "sessions/s")
    await expect(page.get_by_text("Step 2999.")).to_be_in_viewport()

    await page.keyboard.press("Home")
    await expect(page.get_by_text("Step 0.")).to_be_in_viewport()
    await socket.turn("more")
    await page.get_by_label("Transcript").hover()
    await expect(page.get_by_text("Step 0.")).to_be_in_viewport()
    seen = await page.get_by_label("Transcript").evaluate("""async (view) => {
        const seen = new Set();
        while (seen.size < 400) {
            for (const title of view.querySelectorAll(".tool-title")) seen.add(title.textContent);
            view.scrollTop += view.clientHeight;
            await new Promise(requestAnimationFrame);
        }
        return [...seen];
    }""")
    assert seen == [f"Step {number}." for number in range(len(seen))]
    assert await page.locator(".tool").count() < 300
    await button(page, "Latest").click()
    await expect(page.get_by_text("echo: more")).to_be_in_viewport()


async def test_a_shortened_event_and_a_prompt_in_pieces_can_be_read_whole(bridge, socket, visit):
    code = "update('tool_call', toolCallId='t', title='Dump', rawOutput='x\\n' * 200_000 + 'END')"
    await socket.turn(script(f"{code}\n# {'long ' * 20_000}LAST WORD"))
    page = await visit(bridge, "sessions/s")
    await page.locator("summary").click()
    await button(page.locator(".tool"), "Show all of it").click()
    await expect(button(page.locator(".tool"), "Show all of it")).to_be_hidden()
    assert await page.locator(".output").text_content() == "x\n" * 200_000 + "END"
    await button(page.locator(".prompt"), "Show all of it").click()
    assert (await page.locator(".bubble").text_content()).endswith("long LAST WORD")


async def test_sessions_are_searched_opened_and_deleted_by_keyboard(bridge, socket, visit):
    await socket.turn("feed the cat", "cat")
    await socket.turn("walk the dog", "dog")
    page = await visit(bridge, "status")
    await expect(page.get_by_role("img", name="Turns by day")).to_have_accessible_name(
        re.compile(": 2$")
    )
    await page.keyboard.type("gs")
    await expect(page.locator(".row")).to_have_count(2)
    await page.keyboard.type("/cat")
    await expect(page.locator(".row-title")).to_have_text(["feed the cat"])
    for key in ("Escape", "j", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator(".answer")).to_have_text("echo: feed the cat")

    await button(page, "Delete…").press("Enter")
    await button(page, "Delete").press("Enter")
    await expect(page.locator(".row-title")).to_have_text(["walk the dog"])
