"""`acp-bridge doctor`."""

import asyncio
import os
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime

from bridge.cli.exits import Exit
from bridge.cli.findings import Finding, of_providers, of_sandbox
from bridge.cli.options import JsonFlag, Target
from bridge.cli.output import STDOUT, note, print_json, visible, write
from bridge.client import Client, ClientError, TokenRefused
from bridge.config import config_path
from bridge.version import build_info
from contract import methods
from contract.capabilities import ProbeSummary
from contract.errors import BridgeError, SetupError
from contract.status import SYSTEM_STATUS
from contract.wire import new_id

PROBE_SECONDS = 30
PROBE_POLL_SECONDS = 0.25
CLOCK_SLACK_SECONDS = 30
SUBJECT_CHARS = 16


def doctor(*, json: JsonFlag = False, target: Target | None = None) -> Exit:
    """Check this machine and the bridge, and say how to put each problem right.

    It exits with 1 if any check fails. No bridge need be running.
    """
    findings = []
    for finding in _findings(target or Target()):
        findings.append(finding)
        if not json:
            _show(finding)
    if json:
        print_json(findings)
    levels = [finding.level for finding in findings]
    note(f"Failed: {levels.count('fail')}. Warnings: {levels.count('warn')}.")
    return Exit.FAILED if "fail" in levels else Exit.OK


def _show(finding: Finding) -> None:
    head = f"{finding.level:4}  {finding.subject:{SUBJECT_CHARS}}  "
    lines = [head + finding.text, finding.remedy and " " * len(head) + finding.remedy]
    write(STDOUT, "".join(f"{visible(line)}\n" for line in lines if line))


def _findings(target: Target) -> Iterator[Finding]:
    try:
        settings, known = target.settings, target.is_known
    except SetupError as error:
        yield Finding("fail", "config", str(error), "Correct that, and run this again.")
        return
    if known:
        answers = asyncio.run(_ask_bridge(target))
    else:
        text = f"None is running on {target.directory}."
        answers = [Finding("warn", "bridge", text, "Run `acp-bridge serve`, or give --url.")]
    yield from answers
    if target.is_on_data_directory or not known:
        # Imported here because a bridge elsewhere needs none of the server's code.
        from bridge.cli.host_checks import check_host

        file = config_path(target.config, os.environ)
        yield from check_host(settings, file, serving=answers[0].level == "ok")


async def _ask_bridge(target: Target) -> list[Finding]:
    """The first finding says whether it answered."""
    try:
        async with target.client() as client:
            version = (await client.call_raw("health"))["version"]
            status = await client.call(SYSTEM_STATUS, methods.NoParams())
            findings = [Finding("ok", "bridge", f"Version {version} answers at {client.url}.")]
            if version != build_info().version:
                text = f"This program is version {build_info().version}."
                findings.append(Finding("warn", "version", text, "Use the same release for both."))
            findings += [*await _clock(client), of_sandbox(status.sandbox)]
            findings += of_providers(await _probes(client), target.settings)
    except TokenRefused as error:
        remedy = "Set BRIDGE_AUTH_TOKEN, or run `acp-bridge token reset USER` on the bridge's host."
        return [Finding("fail", "bridge", str(error), remedy)]
    except (ClientError, BridgeError, SetupError) as error:
        remedy = "Start it with `acp-bridge serve`, or correct --url or BRIDGE_URL."
        return [Finding("fail", "bridge", str(error), remedy)]
    if target.is_on_data_directory and target.settings.public_url:
        findings.append(await _public_address(target.settings.public_url))
    return findings


async def _clock(client: Client) -> list[Finding]:
    async with await client.dial() as socket:
        dates = socket.response.headers.get_all("date") if socket.response else []
    if not dates:
        return []
    apart = abs(parsedate_to_datetime(dates[0]).timestamp() - time.time())
    if apart <= CLOCK_SLACK_SECONDS:
        return [Finding("ok", "clock", "It agrees with the bridge's.")]
    text = f"It is {apart:.0f} s from the bridge's, so deadlines will look wrong."
    return [Finding("warn", "clock", text, "Turn on time synchronisation on both machines.")]


async def _probes(client: Client) -> list[ProbeSummary]:
    deadline = time.monotonic() + PROBE_SECONDS
    while True:
        found = await client.call(methods.CAPABILITIES, methods.NoParams())
        probes = found.provider_probe_summary
        if time.monotonic() > deadline or all(probe.status != "checking" for probe in probes):
            return probes
        await asyncio.sleep(PROBE_POLL_SECONDS)


async def _public_address(url: str) -> Finding:
    """No real token goes to an address that may be wrong: a refusal shows that it leads here."""
    try:
        async with await Client(url, new_id("doctor")).dial():
            problem = f"What answers at {url} takes any token, so it is not the bridge."
    except TokenRefused:
        return Finding("ok", "public_url", f"A WebSocket request to {url} is answered.")
    except ClientError as error:
        problem = str(error)
    remedy = "Correct `public_url`, or have the proxy pass on the Upgrade and Host headers."
    return Finding("fail", "public_url", problem, remedy)
