"""The app sends fields that the bridge has no use for. Its requests alone are forgiven that."""

from functools import cache
from typing import Any

from msgspec import inspect

from contract.wire import Json

APP_PREFIX = "xworkmate."

_type_info = cache(inspect.type_info)


def is_from_app(method: str, params: Json) -> bool:
    return method.startswith(APP_PREFIX) or "appThreadKey" in params


def known_fields(params: Json, kind: Any) -> Json:
    """`params` without the fields, at any depth, that `kind` does not have."""
    known: Json = _prune(params, _type_info(kind))
    return known


def _prune(value: Any, expected: inspect.Type) -> Any:
    match expected, value:
        case inspect.StructType(fields=fields), dict():
            return {
                field.encode_name: _prune(value[field.encode_name], field.type)
                for field in fields
                if field.encode_name in value
            }
        case inspect.ListType(item_type=item), list():
            return [_prune(each, item) for each in value]
        case inspect.UnionType(types=types), _:
            for option in types:
                value = _prune(value, option)
    return value
