from tests.support.scripted_agent import script

SPEND_100 = script("say('x'); usage = {'inputTokens': 90, 'outputTokens': 10, 'totalTokens': 100}")


def failure(turn):
    return turn["status"], turn.get("code")


async def test_the_call_past_max_tool_calls_is_not_run(socket):
    greedy = script("""
        for n in range(10):
            update('tool_call', toolCallId=str(n), title='step', status='pending')
            if ask(toolCallId=str(n)) != 'o2':
                break
            say(str(n))
    """)
    turn = await socket.turn(greedy, permission="full", maxToolCalls=3)
    assert (failure(turn), turn["output"]) == (("failed", "BUDGET_EXCEEDED"), "012")


async def test_a_runaway_loop_is_stopped_by_max_tokens_while_it_runs(socket):
    for runaway in (
        "update('usage_update', used=100, size=1000); update('tool_call', toolCallId=str(n))",
        "say('blah ' * 100)",
    ):
        loop = script(f"for n in itertools.count():\n  {runaway}\n  if cancelled.wait(0.01): break")
        assert failure(await socket.turn(loop, maxTokens=500)) == ("failed", "BUDGET_EXCEEDED")


async def test_a_turn_that_reports_too_many_tokens_at_its_end_fails(socket):
    assert failure(await socket.turn(SPEND_100, maxTokens=100)) == ("completed", None)
    assert failure(await socket.turn(SPEND_100, maxTokens=99)) == ("failed", "BUDGET_EXCEEDED")


async def test_daily_tokens_run_out_are_not_refunded_and_come_back_next_day(bridge, clock):
    alice = await bridge.connect(await bridge.add_user("alice", dailyTokens=150))
    clock.jump(86400 - clock.now() % 86400)
    for _ in range(2):
        assert (await alice.turn(SPEND_100))["success"]
    await alice.call("session.delete", sessionId="s")
    assert failure(await alice.turn(SPEND_100)) == ("failed", "BUDGET_EXCEEDED")
    assert (await alice.call("user.me"))["tokensToday"] == 200
    assert len(bridge.received("session/prompt")) == 2
    clock.jump(86400)
    assert (await alice.turn(SPEND_100))["success"]
