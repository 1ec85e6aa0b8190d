"""How much a turn may do without asking."""

from typing import Literal

Permission = Literal["read-only", "ask", "edit", "full"]
PERMISSIONS_TIGHTEST_FIRST: tuple[Permission, ...] = ("read-only", "ask", "edit", "full")


def tighter(one: Permission, other: Permission) -> Permission:
    return min(one, other, key=PERMISSIONS_TIGHTEST_FIRST.index)
