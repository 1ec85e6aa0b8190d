from tests.operations.method_reference import PAGE, render


async def test_the_method_reference_is_current(bridge):
    current = PAGE.read_text() == render(await bridge.post("rpc.discover"))
    assert current, "docs/methods.md is stale: run `make docs`"
