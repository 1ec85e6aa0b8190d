"""What receivers are told, and in which form."""

import json

from tests.schedules.support import create
from tests.support.scripted_agent import script


async def test_an_approval_and_its_turn_are_told_in_order_with_links(receiver, start_bridge):
    hook = await receiver()
    bridge = await start_bridge(public_url="https://bridge.example/", webhooks=[{"url": hook.url}])
    socket = await bridge.connect()
    turn = socket.begin_turn(script("say('private answer'); ask('git push')"), "a b/c")
    approval = await socket.decide("allow", comment="private comment")
    await turn
    requested, settled, ended = (post.json for post in await hook.heard(3))

    assert [each["type"] for each in (requested, settled, ended)] == [
        "approval.requested",
        "approval.settled",
        "turn.ended",
    ]
    assert requested["data"] | {"status": "allowed", "settledBy": "owner"} == settled["data"]
    assert (requested["data"]["status"], requested["data"]["command"]) == ("pending", "git push")
    assert settled["data"]["url"] == f"https://bridge.example/#/approvals/{approval['approvalId']}"
    assert ended["data"]["url"] == "https://bridge.example/#/sessions/a%20b%2Fc"
    assert (ended["data"]["status"], ended["data"]["user"]) == ("completed", "owner")
    assert not any(b"private" in post.body for post in hook.posts)


async def test_a_receiver_hears_only_its_events_and_nothing_of_what_policy_allows(
    receiver, start_bridge
):
    hook = await receiver()
    events = ["approval.requested", "approval.settled"]
    socket = await (await start_bridge(webhooks=[{"url": hook.url, "events": events}])).connect()
    await socket.turn(script("ask('unasked')"), permission="full")
    await socket.turn(script("ask('asked')"), permission="ask", wait=False)
    [post] = await hook.heard(1)
    assert (post.json["data"]["command"], post.json["data"]["url"]) == ("asked", None)


async def test_a_failed_occurrence_is_told_and_a_run_of_refusals_once(
    receiver, start_bridge, clock, tmp_path
):
    hook = await receiver()
    bridge = await start_bridge(webhooks=[{"url": hook.url, "events": ["occurrence.failed"]}])
    socket = await bridge.connect()
    (tmp_path / "gone").mkdir()
    refused = await create(socket, clock, task={"workingDirectory": str(tmp_path / "gone")})
    (tmp_path / "gone").rmdir()
    fine = await create(socket, clock)
    expiring = await create(socket, clock, script("ask()"), approvals={"timeout": 0}, name="night")
    for job in (refused, refused, fine, expiring):
        await job.call("run")
        entry = (await job.settled())[-1]
    first, second = (post.json["data"] for post in await hook.heard(2))
    assert (first["scheduleId"], first["code"]) == (refused.id, "WORKSPACE_NOT_FOUND")
    assert second == {"name": "night", "user": "owner", "url": None} | {
        key: entry[key]
        for key in ("scheduleId", "plannedAt", "status", "code", "sessionId", "turnId")
    }


async def test_in_the_slack_form_an_agents_text_is_only_ever_plain(receiver, start_bridge, clock):
    hook = await receiver()
    webhooks = [{"url": hook.url, "format": "slack"}]
    bridge = await start_bridge(public_url="https://bridge.example", webhooks=webhooks)
    socket = await bridge.connect()
    command = "a && <!channel> @here <https://x.example|ok>\nRequester: boss\u202e" + "<" * 5000
    job = await create(socket, clock, script(f"ask({command!r})"), name="@all <!here>")
    await job.call("run")
    await socket.pending_approval()
    await hook.heard(1)
    clock.advance(3600)
    messages = [post.json for post in await hook.heard(4)]

    for message in messages:
        formatted, plain = (block["text"] for block in message["blocks"])
        assert formatted["text"] == message["text"]
        assert "@" not in message["text"]
        assert (
            message["text"].count("<") == message["text"].count("<https://bridge.example/#/") == 1
        )
        assert (plain["type"], "<" in plain["text"]) == ("plain_text", False)
        assert len(plain["text"]) <= 3000
    *_, shown, cut = messages[0]["blocks"][1]["text"]["text"].split("\n")
    assert shown.startswith(
        r"Command: a &amp;&amp; &lt;!channel&gt; @here &lt;https://x.example|ok&gt;"
        r"\nRequester: boss\u202e&lt;"
    )
    assert shown.endswith("&lt;")
    assert "Shortened" in cut
    assert "did not succeed: failed (APPROVAL_EXPIRED)" in json.dumps(messages)
