"""A bridge with something in every view, for the screenshots and the accessibility test."""

import subprocess

from playwright.async_api import expect

from tests.console.browser import button
from tests.support.harness import scripted
from tests.support.rpc import eventually

ROUNDING = "Totals are a cent off when a coupon applies. Find the cause and fix it."
PUSH = "Good. Commit that and push the branch."
SCRIPTS = {
    ROUNDING: r"""
steps = ["Find where totals are rounded", "Round once, after the discount", "Run the cart tests"]
old = "def total(items, coupon):\n    return sum(round(coupon.apply(i.price), 2) for i in items)\n"
new = (
    "def total(items, coupon):\n    subtotal = sum(i.price for i in items)\n"
    "    return coupon.apply(subtotal).quantize(CENT)\n"
)
def tool(name, title, kind, **more):
    update("tool_call", toolCallId=name, title=title, kind=kind, status="completed", **more)
raw(chunk_line("The error grows with the number of items.", "agent_thought_chunk"))
update("plan", entries=[{"content": step, "status": "completed"} for step in steps])
tool("a", "Search for rounding", "search", rawOutput="cart.py:2")
say("Each item was rounded **before** the sum, so the errors added up. `total` now rounds once.")
Path("cart.py").write_text(new)
change = {"type": "diff", "path": "cart.py", "oldText": old, "newText": new}
tool("b", "Edit cart.py", "edit", content=[change])
tool("c", "pytest tests/test_cart.py", "execute", rawInput={"command": "pytest"}, rawOutput="ok")
update("usage_update", used=41200, size=200000)
usage = {"inputTokens": 38400, "outputTokens": 2810, "totalTokens": 41210}
""",
    PUSH: "ask(\"git commit -am 'Round totals once' && git push origin fix-rounding\")",
    "Raise the checkout timeout to 30 seconds": r"""
old, new = "retries = 3\ntimeout = 10\n", "retries = 3\ntimeout = 30\n"
change = {"type": "diff", "path": "checkout.toml", "oldText": old, "newText": new}
ask(title="Edit checkout.toml", kind="edit", rawInput={}, content=[change])
""",
    "Summarise last week's errors": r"""
say("## Errors last week\n\nMost came from **one** cause. See [the log](https://example.com).\n\n")
say("| Error | Count |\n|---|--:|\n| `TimeoutError` | 412 |\n| `KeyError` | 9 |\n\n")
say("1. Raise the timeout\n   - in checkout\n   - in search\n2. Retry *once*\n\n")
say("- [x] Count them\n- [ ] Fix them\n\n> They began with the last release.\n\n")
say("```python\nclient = Client(timeout=30)\n```\n")
run = request("terminal/create", command="echo", args=["421 errors"])
"result" in run and request("terminal/wait_for_exit", **run["result"])
usage = {"totalTokens": 12800}
""",
    "Upgrade the payment library": 'raise RpcError(-32603, "The model is overloaded")',
}
# What a new user sees.
EMPTY_VIEWS = {
    "no-sessions": ("sessions", "No sessions yet"),
    "no-approvals": ("approvals", "Nothing is waiting"),
    "no-schedules": ("schedules", "No schedules yet"),
}
SETUP = f"""
def rehearsed(params):
    asked = params["prompt"][-1]["text"]
    code = next(code for words, code in {SCRIPTS!r}.items() if asked.endswith(words))
    return prompt({{"prompt": [{{"text": MARKER + code}}]}})
HANDLERS["session/prompt"] = rehearsed
"""


def settings(root):
    shop = root / "shop"
    shop.mkdir()
    (shop / "cart.py").write_text("def total(items, coupon):\n    pass\n")
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-qb", "fix-rounding"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run(["git", *author, *command], cwd=shop, check=True)
    return {
        "providers": {
            "scripted": None,
            "coder": scripted(SETUP),
            "reviewer": {"command": ["review-agent"]},
        },
        "workspaces": {"shop": {"path": shop, "users": ["alice"]}},
        "runtime": {"sandbox": "none", "warm": 0},
    }


async def stage(bridge):
    """Returns each view's name, with the arguments that make `show` show it."""
    owner = await bridge.connect()
    alice = await bridge.connect(await bridge.add_user("alice", "approver", dailyTokens=2_000_000))
    await bridge.add_user("ci", "runner")
    task = {"provider": "coder", "workingDirectory": str(bridge.root / "shop")}
    _, _, timeout, errors, upgrade = SCRIPTS
    await owner.turn(upgrade, "upgrade", **task)
    await owner.turn(errors, "errors", permission="full", **task)
    await owner.turn(ROUNDING, "rounding", **task)
    await owner.turn(PUSH, "rounding", wait=False, **task)
    await owner.pending_approval()
    await alice.turn(timeout, "timeout", wait=False, **task)
    edit = (await alice.pending_approval())["approvalId"]
    await alice.call("approval.transfer", approvalId=edit, toUser="owner", comment="Your call.")
    gate = await owner.call("approval.stage", title="Deploy release 2.4 to production")
    await owner.call("approval.decide", approvalId=gate["approvalId"], decision="allow")
    rule = {"cron": "0 9 * * 1", "timezone": "Europe/Berlin"}
    weekly = task | {"taskPrompt": errors, "permission": "full"}
    made = await owner.call("schedule.create", name="Weekly error report", task=weekly, **rule)
    schedule = {"scheduleId": made["scheduleId"]}
    await owner.call("schedule.run", **schedule)

    async def has_run():
        return (await owner.call("schedule.get", **schedule))["lastOccurrence"]["endedAt"]

    await eventually(has_run)
    await bridge.probed()
    return {
        "session": ("sessions/rounding", "41.2K tokens"),
        "session-markdown": ("sessions/errors", "12.8K tokens"),
        "session-failed": ("sessions/upgrade", "overloaded"),
        "sessions": ("sessions", "Needs approval"),
        "new-session": ("new-session", "Permission"),
        "approvals": ("approvals", "Going away?"),
        "approval": (f"approvals/{edit}", "Your call."),
        "approval-history": ("approval-history", "Deploy release"),
        "schedules": ("schedules", "Last run"),
        "schedule": (f"schedules/{made['scheduleId']}", "By hand"),
        "new-schedule": ("new-schedule", "09:00"),
        "status": ("status", "Sandbox"),
        "users": ("users", "Runner"),
        "user": ("users/alice", "Revoke…"),
        "account": ("account", "Revoke…"),
        "not-found": ("sessions/gone", "Not found"),
        "batch": ("approvals", "Going away?", "Select all"),
        "transfer": (f"approvals/{edit}", "Your call.", "Transfer…"),
        "new-user": ("users", "Runner", "New user"),
        "changes": ("sessions/rounding", "41.2K tokens", "Details", "Changes"),
        "details": ("sessions/errors", "12.8K tokens", "Details"),
    }


async def show(page, route, text, *buttons):
    """Wait for `text`, and then press the buttons. Only a narrow page has one for "Details"."""
    await page.goto(f"#/{route}")
    await expect(page.locator("main")).to_contain_text(text)
    await expect(page.locator(".loading")).to_have_count(0)
    for name in buttons:
        if name != "Details" or await button(page, name).is_visible():
            await button(page, name).click()
    await expect(page.locator("[aria-busy]")).to_have_count(0)
