from playwright.async_api import expect

from tests.console.browser import IN_BROWSER, button

pytestmark = IN_BROWSER


async def test_a_schedules_life(bridge, socket, visit):
    page = await visit(bridge, "schedules")
    await page.get_by_role("link", name="Create your first schedule").click()
    await page.get_by_label("Name").fill("New Year")
    await page.get_by_label("Task").fill("say hello")
    await page.get_by_label("Agent", exact=True).select_option("scripted")
    preview = page.get_by_label("Next runs")
    await page.get_by_label("Cron expression").fill("61 * * * *")
    await expect(preview.locator(".problem")).to_contain_text("minute")
    await page.get_by_label("Cron expression").fill("30 7 1 1 *")
    await page.get_by_label("Time zone").fill("Asia/Tokyo")
    await expect(preview).to_contain_text("Asia/Tokyo")
    await expect(preview.get_by_role("listitem")).to_contain_text(["07:30"] * 5)
    await button(page, "Create schedule").click()

    await button(page, "Pause").click()
    await expect(page.locator(".badge")).to_have_text("Paused")
    await button(page, "Resume").click()
    await expect(page.locator(".badge")).to_have_text("Active")
    await page.get_by_role("link", name="Edit").click()
    await page.get_by_label("Interval").check()
    await page.get_by_label("Every").fill("6")
    await button(page, "Save").click()
    await button(page, "Run now").click()
    [schedule] = (await socket.call("schedule.list"))["schedules"]
    assert (schedule["everySeconds"], schedule["cron"]) == (6 * 3600, None)

    await page.get_by_role("link", name="By hand").click()
    await expect(page.locator(".answer")).to_have_text("echo: say hello")
    await page.go_back()
    await expect(page.locator(".row")).to_contain_text("Completed")
    await button(page, "Delete…").click()
    await button(page, "Delete").click()
    await expect(page.get_by_text("No schedules yet")).to_be_visible()


async def test_an_edit_keeps_what_the_form_does_not_show(bridge, socket, visit):
    task = {"taskPrompt": "hello", "provider": "scripted", "maxTokens": 500}
    waits = {"timeout": 0, "plan": {"timeout": 5}}
    before = await socket.call(
        "schedule.create", name="Old", at="2099-01-01T10:20:30Z", task=task, approvals=waits
    )
    page = await visit(bridge, f"schedules/{before['scheduleId']}/edit")
    await page.get_by_label("Name").fill("New")
    await button(page, "Save").click()
    await expect(page.get_by_role("heading", name="New")).to_be_visible()
    after = await socket.call("schedule.get", scheduleId=before["scheduleId"])
    assert after == before | {"name": "New", "revision": 2}
