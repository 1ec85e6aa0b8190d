"""`acp-bridge schedule`."""

import json

import pytest

from bridge.cli.exits import UsageError
from bridge.cli.schedule_options import Policies, When
from tests.schedules.support import DAY, Handle, create, seconds, set_clock

START = seconds("2027-06-01T00:10:00Z")


async def test_create_shows_the_rule_in_words_with_its_next_times_in_the_local_zone(
    shell, bridge, socket, clock
):
    set_clock(clock, START)
    shell.environment["TZ"] = "Europe/Berlin"
    flags = ["--cron", "30 9 * * Mon-Wed", "--provider", "scripted", "--approval-timeout", "5m"]
    done = await shell.run("schedule", "create", "triage", "-", *flags, stdin=b"sort \x1b[2Jthem")
    lines = [" ".join(line.split()) for line in done.stdout.text.splitlines()]
    assert lines[3:8] == [
        "Rule At 09:30 on Monday through Wednesday (Europe/Berlin)",
        "Next Tue 2027-06-01 09:30:00 CEST",
        "Wed 2027-06-02 09:30:00 CEST",
        "Mon 2027-06-07 09:30:00 CEST",
        r"Prompt sort \x1b[2Jthem",
    ]
    assert lines[-1] == "Approvals wait 300 s"
    [created] = (await socket.call("schedule.list"))["schedules"]
    assert created["task"]["workingDirectory"] == str(bridge.work)

    shell.environment["TZ"] = "Asia/Tokyo"
    flags = ["--at", "2027-07-01 08:00", "--permission", "edit", "--on-timeout", "cancel"]
    assert (await shell.run("schedule", "update", "triage", *flags)).status == 0
    edited = await Handle(socket, clock, created).call("get")
    assert edited["nextRunAt"] == "2027-07-01T06:00:00Z"
    assert edited["task"] == created["task"] | {"permission": "edit"}
    assert edited["approvals"].items() >= {"timeout": 300, "onTimeout": "cancel"}.items()


async def test_a_schedule_is_run_listed_paused_and_deleted_by_name(shell, socket, clock):
    set_clock(clock, START)
    job = await create(socket, clock, cron="@hourly", timezone="UTC")
    await job.reach(START + DAY)

    async def printed(*arguments):
        done = await shell.run("schedule", *arguments)
        assert done.status == 0, done.stderr.text
        return done.stdout.text

    assert json.loads(await printed("run", "job", "--json"))["manual"]
    await job.settled()
    assert "paused" in await printed("pause", "job")
    assert (await printed("list")).splitlines()[1].split()[:5] == [
        *(job.id, "job", "paused", "-", "completed")
    ]
    assert "Next" in await printed("resume", "job")
    await printed("delete", "job")
    _, manual, missed = (await printed("history", job.id)).splitlines()
    assert "(run now)" in manual
    assert "(24 times)" in missed


async def test_mistakes_are_usage_errors_with_the_cause(shell, socket, clock):
    done = await shell.run("schedule", "preview", "--cron", "0 0 30 2 *", "--timezone", "UTC")
    assert (done.status, "never fires" in done.stderr.text) == (2, True)
    shell.environment["TZ"] = "XYZ4:17"
    done = await shell.run("schedule", "preview", "--cron", "@daily")
    assert (done.status, "give --timezone" in done.stderr.text) == (2, True)
    ids = [(await create(socket, clock)).id for _ in range(2)]
    done = await shell.run("schedule", "show", "job")
    assert (done.status, ", ".join(ids) in done.stderr.text) == (2, True)


@pytest.mark.parametrize(("text", "length"), [("90", 90), ("1h 30M", 5400), ("2d", 2 * DAY)])
def test_durations_have_units(text, length):
    assert When(every=text).fields("UTC") == {"everySeconds": length}
    assert Policies(approval_timeout=text).fields() == {"approvals": {"timeout": length}}


@pytest.mark.parametrize("flags", [{"every": t} for t in ("", "1.5h", "-5m")] + [{"at": "soon"}])
def test_what_cannot_be_read_is_refused(flags):
    with pytest.raises(UsageError, match="such as"):
        When(**flags).fields("UTC")
