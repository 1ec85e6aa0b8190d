"""Tasks and providers for the pure routing function."""

from contract.accounts import Caller
from contract.providers import Health, ProviderMetadata, ProviderState
from contract.routing import RoutingParams, RoutingRule
from routing.decision import Findings, decide
from routing.memory import parse
from routing.reading import read_prompt
from routing.rules import Rules
from routing.task import Task

OWNER = Caller("owner", "admin")
ALICE = Caller("alice", "member")


def task(prompt="hello", routing=None, caller=OWNER, directory=None, **fields):
    params = RoutingParams(**routing or {})
    return Task(caller=caller, prompt=prompt, directory=directory, routing=params, **fields)


def provider(name, status="ok", target="single-agent", automatic=True, probing=False, models=()):
    problem = () if status == "ok" else (f"{name} is {status}.", f"Mend {name}.")
    health = Health(status, *problem, models=models)
    metadata = ProviderMetadata(name, target, automatic=automatic)
    return ProviderState(name, metadata, health, probing or status == "checking")


def fleet(alpha="ok", beta="ok", claw="ok"):
    """Two agents, one that is used only by name, and a gateway."""
    return [
        provider("demo", automatic=False),
        provider("alpha", alpha, models=("Small", "large")),
        provider("beta", beta, models=("other",)),
        provider("claw", claw, "gateway"),
    ]


def route(prompt="hello", providers=None, rules=(), memory="", **fields):
    asked = task(prompt, **fields)
    known = Rules([RoutingRule(**rule) for rule in rules], [each.id for each in fleet()])
    findings = Findings(read_prompt(prompt), known.matching(asked), parse(memory))
    return decide(asked, fleet() if providers is None else providers, findings)


def explicitly(target):
    return {"routing_mode": "explicit", "explicit_execution_target": target}
