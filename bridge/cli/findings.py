"""What `doctor` finds, and the checks that are the same wherever their facts come from."""

from collections.abc import Iterator, Sequence
from typing import Literal

from contract.capabilities import ProbeSummary
from contract.settings import Settings
from contract.wire import Record

# It needs no model, so its working says nothing of whether real work can be done.
_DEMO = "demo"


class Finding(Record):
    level: Literal["ok", "note", "warn", "fail"]
    subject: str
    text: str
    remedy: str = ""


def of_sandbox(description: str) -> Finding:
    if "not confined" not in description:
        return Finding("ok", "sandbox", description)
    remedy = 'Install bubblewrap, allow user namespaces, and leave `runtime.sandbox` at "auto".'
    return Finding("warn", "sandbox", description, remedy)


def of_providers(probes: Sequence[ProbeSummary], settings: Settings) -> Iterator[Finding]:
    """A preset that nobody asked for need not be installed."""
    for probe in probes:
        name, subject = probe.provider_id, f"agent {probe.provider_id}"
        if probe.status == "ok":
            yield Finding("ok", subject, f"It works. {probe.version}".strip())
        elif probe.status == "checking":
            yield Finding("warn", subject, "Its probe has not ended.", "Run this again later.")
        elif name in settings.providers or name in settings.gateways:
            yield Finding("fail", subject, probe.reason, probe.remedy)
        else:
            level: Literal["note", "warn"] = "note" if probe.status == "missing" else "warn"
            yield Finding(level, subject, probe.reason, probe.remedy)
    if not any(probe.status == "ok" and probe.provider_id != _DEMO for probe in probes):
        remedy = "Put one right, or run `acp-bridge agent install NAME` on the bridge's host."
        yield Finding("fail", "agents", "No agent but the demo works.", remedy)
