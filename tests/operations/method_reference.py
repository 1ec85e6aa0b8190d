"""Writes docs/methods.md from what a real bridge says in `rpc.discover`. Run by `make docs`."""

import asyncio
import json
import tempfile
from itertools import groupby
from pathlib import Path

from contract.errors import RPC_NUMBERS
from contract.roles import EVERYONE, METHOD_ROLES
from orchestrator.clock import Clock
from tests.support.harness import REPOSITORY, LocalBridge

PAGE = REPOSITORY / "docs" / "methods.md"
HEAD = """\
# Methods

`make docs` generates this page from the types that the bridge checks requests against.
`rpc.discover` returns the same as an OpenRPC document, with each value's bounds.

Call a method with JSON-RPC 2.0 on the WebSocket at `/acp`, with a POST to `/acp/rpc`, or with
`acp-bridge call METHOD JSON`. Times are RFC 3339, and durations are seconds. A field that has a
default may be absent. Editors use [standard ACP](acp.md) instead.
"""


def render(document):
    methods = sorted(document["methods"], key=lambda method: method["name"])
    types = document["components"]["schemas"]
    used = set()
    parts = [HEAD, table(["Group", "Methods"], index(methods)), "## Reference\n"]
    parts += [describe_method(method, used) for method in methods]
    described = {}
    while unseen := used - described.keys():
        described |= {name: describe_type(name, types[name], used) for name in unseen}
    parts += ["## Types\n", *(described[name] for name in sorted(described))]
    codes = [[f"`{code}`", str(number)] for code, number in RPC_NUMBERS.items()]
    parts += ["## Errors\n", table(["`error.data.code`", "`error.code`"], codes)]
    return "\n".join(parts)


def index(methods):
    names = [method["name"] for method in methods]
    for group, members in groupby(names, lambda name: name.partition(".")[0]):
        links = [f"[`{name}`](#{name.replace('.', '').lower()})" for name in members]
        yield [group, ", ".join(links)]


def describe_method(method, used):
    roles = METHOD_ROLES[method["name"]]
    who = "" if roles == EVERYONE else f" Roles: {', '.join(sorted(roles))}."
    fields = [(each["name"], each["schema"], each["required"]) for each in method["params"]]
    result = f"Result: {spell(method['result']['schema'], used)}\n"
    params = [fields_table("Param", fields, used)] if fields else []
    return "\n".join([f"### {method['name']}\n", f"{method['summary']}{who}\n", *params, result])


def describe_type(name, schema, used):
    parts = [f"### {short(name)} type\n"]
    if "description" in schema:
        parts.append(" ".join(schema["description"].split()) + "\n")
    if "properties" not in schema:
        return "\n".join([*parts, f"{spell(schema, used)}\n"])
    fields = [(key, each, key in schema["required"]) for key, each in schema["properties"].items()]
    return "\n".join([*parts, fields_table("Field", fields, used)])


def fields_table(heading, fields, used):
    def default(schema, required):
        if required:
            return "required"
        return "" if schema.get("default") is None else f"`{json.dumps(schema['default'])}`"

    rows = [[f"`{name}`", spell(each, used), default(each, must)] for name, each, must in fields]
    return table([heading, "Type", "Default"], rows)


def spell(schema, used):
    match schema:
        case {"$ref": reference}:
            used.add(name := reference.rpartition("/")[2])
            return f"[{short(name)}](#{short(name).lower()}-type)"
        case {"anyOf": choices}:
            return " or ".join(spell(choice, used) for choice in choices)
        case {"enum": values}:
            return ", ".join(f"`{value}`" for value in values)
        case {"type": "array", "items": dict(items)}:
            return f"list of {spell(items, used)}"
        case {"type": "object", "additionalProperties": dict(values)}:
            return f"object of {spell(values, used)}"
    return schema.get("format") or schema.get("type", "any")


def short(name):
    """A generic type's name goes on to spell out its arguments."""
    return name.partition("_")[0]


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


async def discover():
    with tempfile.TemporaryDirectory() as root:
        async with LocalBridge(Path(root), {}, Clock()) as bridge:
            return await bridge.post("rpc.discover")


if __name__ == "__main__":
    PAGE.write_text(render(asyncio.run(discover())))
