"""`acp-bridge call`."""

import asyncio

from bridge.cli.options import Target, json_argument, text_argument
from bridge.cli.output import print_json
from contract.wire import Json


def call(method: str, params: str = "{}", /, *, target: Target | None = None) -> None:
    """Call any method and print its result as JSON.

    Args:
        method: The method's name. `rpc.discover` lists them all.
        params: A JSON object, or `-` to read it from stdin.
    """
    document = json_argument("PARAMS", text_argument(params))
    print_json(asyncio.run(_call(target or Target(), method, document)))


async def _call(target: Target, method: str, params: Json) -> object:
    async with target.client() as client:
        return await client.call_raw(method, params)
