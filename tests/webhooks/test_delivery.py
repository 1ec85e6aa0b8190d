"""Signatures, retries and secrets."""

import base64
import logging
import subprocess
import sys

import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from structlog.testing import capture_logs

from contract.errors import SetupError
from contract.settings import Settings
from contract.webhooks import WebhookSettings
from orchestrator.webhooks import courier
from orchestrator.webhooks.service import check_webhooks
from tests.schedules.support import DAY, stored
from tests.support.rpc import eventually
from tests.webhooks.receiver import PATH, SECRET

OTHER_SECRET = "whsec_" + base64.b64encode(bytes(24)).decode()


async def end_a_turn(bridge, session="s"):
    """One that needs no agent."""
    await bridge.post("session.start", sessionId=session, taskPrompt="x", provider="absent")


def owed(bridge):
    return stored(bridge, "SELECT attempts FROM deliveries")


def failures(logs):
    return [entry for entry in logs if entry["event"] == "webhook delivery failed"]


async def test_the_reference_library_verifies_a_delivery_with_either_key(receiver, start_bridge):
    hook = await receiver()
    bridge = await start_bridge(
        webhooks=[{"url_env": "HOOK_URL", "secret_env": "HOOK_SECRET"}],
        environ={"HOOK_URL": hook.url, "HOOK_SECRET": f"{SECRET} {OTHER_SECRET}"},
    )
    await end_a_turn(bridge, "修复")
    [post] = await hook.heard(1)
    assert (post.path, post.headers["content-type"]) == (PATH, "application/json")
    for secret in (SECRET, OTHER_SECRET):
        assert Webhook(secret).verify(post.body, post.headers)["data"]["sessionId"] == "修复"
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(post.body + b" ", post.headers)
    await eventually(lambda: not owed(bridge))


async def test_retries_back_off_survive_a_restart_and_end(receiver, start_bridge, clock, caplog):
    caplog.set_level(logging.INFO)
    hook = await receiver(otherwise="500 Oops")
    bridge = await start_bridge(
        webhooks=[{"url": hook.url, "secret_env": "HOOK_SECRET"}], environ={"HOOK_SECRET": SECRET}
    )
    with capture_logs() as logs:
        await end_a_turn(bridge)
        for attempt, pause in enumerate(courier.RETRY_SECONDS, 1):
            await eventually(lambda attempt=attempt: len(failures(logs)) == attempt)
            [(due_at,)] = stored(bridge, "SELECT due_at FROM deliveries")
            sent_at = int(hook.posts[-1].headers["webhook-timestamp"])
            assert (len(hook.posts), due_at - sent_at >= pause) == (attempt, True)
            if attempt == 3:
                await bridge.restart()
            clock.advance(pause)
        await eventually(lambda: any("given up" in entry["event"] for entry in logs))
    assert (len(hook.posts), owed(bridge)) == (len(courier.RETRY_SECONDS) + 1, [])
    assert len({(post.headers["webhook-id"], post.body) for post in hook.posts}) == 1

    kept = b"".join(file.read_bytes() for file in bridge.data_dir.glob("bridge.db*"))
    for secret in (PATH, SECRET.removeprefix("whsec_")):
        assert secret not in f"{logs} {caplog.text}"
        assert secret.encode() not in kept


async def test_a_redirect_is_a_failure_and_retry_after_is_honoured(receiver, start_bridge):
    elsewhere = await receiver()
    hook = await receiver(f"307 Go\r\nlocation: {elsewhere.url}", "429 Slow\r\nretry-after: 900")
    bridge = await start_bridge(webhooks=[{"url": hook.url}])
    with capture_logs() as logs:
        await end_a_turn(bridge)
        await end_a_turn(bridge)
        await eventually(lambda: len(failures(logs)) >= 2)
    assert [(each["cause"], each["retry_in"]) for each in failures(logs)[:2]] == [
        ("HTTP 307", 5),
        ("HTTP 429", 900),
    ]
    assert elsewhere.posts == []


async def test_a_silent_endpoint_delays_no_other_and_no_turn(receiver, start_bridge, monkeypatch):
    monkeypatch.setattr(courier, "POST_SECONDS", DAY)
    silent, healthy = await receiver(otherwise=None), await receiver()
    bridge = await start_bridge(webhooks=[{"url": silent.url}, {"url": healthy.url}])
    for session in "abc":
        await end_a_turn(bridge, session)
    assert [post.json["data"]["sessionId"] for post in await healthy.heard(3)] == list("abc")
    assert len(await silent.heard(1)) == 1


async def test_a_post_that_gets_no_reply_is_given_a_limited_time(
    receiver, start_bridge, monkeypatch
):
    monkeypatch.setattr(courier, "POST_SECONDS", 0.05)
    bridge = await start_bridge(webhooks=[{"url": (await receiver(otherwise=None)).url}])
    with capture_logs() as logs:
        await end_a_turn(bridge)
        assert (await eventually(lambda: failures(logs)))[0]["cause"] == "TimeoutError"


async def test_a_post_that_a_stop_cut_off_is_sent_again(receiver, start_bridge, clock):
    hook = await receiver(None)
    bridge = await start_bridge(webhooks=[{"url": hook.url}])
    await end_a_turn(bridge)
    await hook.heard(1)
    await bridge.stop()
    clock.advance(courier.CLAIM_SECONDS)
    await bridge.start()
    first, second = await hook.heard(2)
    assert first.headers["webhook-id"] == second.headers["webhook-id"]


async def test_the_backlog_is_bounded_and_goes_with_its_endpoint(
    receiver, start_bridge, clock, monkeypatch
):
    monkeypatch.setattr(courier, "BACKLOG", 2)
    hook = await receiver(otherwise="503 Down")
    bridge = await start_bridge(webhooks=[{"url": hook.url}])
    for session in "abcd":
        await end_a_turn(bridge, session)
    await eventually(lambda: any(post.json["data"]["sessionId"] == "d" for post in hook.posts))
    assert len(owed(bridge)) == 2
    await bridge.stop()
    bridge.configure()
    clock.advance(2 * DAY)
    await bridge.start()
    await eventually(lambda: not owed(bridge))


URL = "https://hooks.example/hush"


@pytest.mark.parametrize(
    ("webhooks", "words"),
    [
        ([{}], "one of `url` and `url_env`"),
        ([{"url": URL, "url_env": "PLAIN"}], "one of `url` and `url_env`"),
        ([{"url": "hooks.example/hush"}], "webhooks[0].url`"),
        ([{"url": "ftp://hooks.example/hush"}], "webhooks[0].url`"),
        ([{"url": "https://hooks.example:hush/"}], "webhooks[0].url`"),
        ([{"url_env": "PLAIN"}], "webhooks[0].url_env`"),
        ([{"url": URL}, {"url": URL}], "same address"),
        ([{"url": URL, "secret_env": "whsec_hush"}], "variable that is set"),
        ([{"url": URL, "secret_env": "PLAIN"}], "base64"),
        ([{"url": URL, "secret_env": "SHORT"}], "at least 16 bytes"),
    ],
)
def test_a_mistake_names_its_key_and_repeats_no_secret(webhooks, words):
    settings = Settings(webhooks=[WebhookSettings(**each) for each in webhooks])
    with pytest.raises(SetupError) as refusal:
        check_webhooks(settings, {"PLAIN": "hush, hush!", "SHORT": "whsec_hush"})
    assert words in str(refusal.value)
    assert "hush" not in str(refusal.value)


def test_the_sender_is_not_loaded_with_the_server():
    loaded = "'orchestrator.webhooks.courier' in sys.modules"
    code = f"import sys, bridge.server.main; sys.exit({loaded})"
    subprocess.run([sys.executable, "-c", code], check=True)
