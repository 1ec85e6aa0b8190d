"""Routing a turn, with the waiting that a pure function cannot do."""

import asyncio
from contextlib import suppress

from catalog.catalog import Catalog
from routing.route import Route, Wish, route

# How long a provider's first probe may hold up a turn that a later provider could serve.
PROBE_PATIENCE = 15.0


async def place(catalog: Catalog, wish: Wish) -> Route:
    """A route that does not depend on a probe still under way."""
    choice = route(wish, catalog.states())
    if choice.provider is None and wish.provider is None:
        # Someone may have installed an agent, or logged one in, since it was last looked at.
        catalog.recheck_unhealthy()
    with suppress(TimeoutError):
        async with asyncio.timeout(PROBE_PATIENCE):
            while (choice := route(wish, catalog.states())).provisional:
                await catalog.changed()
    while (choice := route(wish, catalog.states())).provisional and choice.provider is None:
        await catalog.changed()
    return choice
