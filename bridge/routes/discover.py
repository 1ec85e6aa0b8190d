"""The OpenRPC document, generated from the types that dispatch checks against."""

from collections.abc import Sequence
from typing import Any

import msgspec

from bridge.version import build_info
from contract.methods import Method
from contract.wire import Json

_REFERENCE = "#/components/schemas/{name}"


def openrpc(methods: Sequence[Method[Any, Any]]) -> Json:
    types = [kind for method in methods for kind in (method.params, method.result)]
    schemas, components = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    described = []
    for method, params, result in zip(methods, schemas[::2], schemas[1::2], strict=True):
        fields = components[params["$ref"].rpartition("/")[2]]
        described.append(
            {
                "name": method.name,
                "summary": method.summary,
                "paramStructure": "by-name",
                "params": [
                    {"name": name, "required": name in fields["required"], "schema": schema}
                    for name, schema in fields["properties"].items()
                ],
                "result": {"name": "result", "schema": result},
            }
        )
    return {
        "openrpc": "1.3.2",
        "info": {"title": "acp-bridge", "version": build_info().version},
        "methods": described,
        "components": {"schemas": components},
    }
