"""Users, their roles and their tokens."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, UnsetType

from contract.permissions import Permission
from contract.wire import Count, Name, Params, PositiveSeconds, Record, Sparse

Role = Literal["runner", "member", "approver", "admin"]
# ASCII only, so that no name can pass for another in an approval's history.
UserName = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$(?!\n)")]

# The first user, whose agents run as they would from the operator's own shell.
OWNER = "owner"
# Stands in a history for whatever the bridge did by itself. No user may have this name.
BRIDGE = "bridge"


def default_max_permission(role: Role) -> Permission:
    return "ask" if role == "runner" else "full"


class Caller(Record):
    """An authenticated user. It comes from a token, never from params."""

    name: str
    role: Role
    # None when the bridge acts for the user, as a schedule does.
    token_id: str | None = None

    @property
    def is_owner(self) -> bool:
        return self.name == OWNER


class User(Sparse, kw_only=True):
    name: str
    role: Role
    disabled: bool
    # These are for admins and for the user.
    max_permission: Permission | UnsetType = UNSET
    daily_tokens: int | UnsetType | None = UNSET
    tokens_today: int | UnsetType = UNSET
    workspaces: dict[str, str] | UnsetType = UNSET
    created_at: datetime | UnsetType = UNSET


class NewUser(User, kw_only=True):
    token_id: str
    # Shown this once. The store keeps only its hash.
    token: str


class UserPage(Record):
    users: list[User]


class Token(Record):
    token_id: str
    user: str
    label: str
    created_at: datetime
    expires_at: datetime | None


class NewToken(Token):
    token: str


class TokenPage(Record):
    tokens: list[Token]


class Revoked(Record):
    token_id: str
    revoked: bool


class UserRef(Params):
    name: UserName


class UserCreateParams(UserRef):
    role: Role = "member"
    max_permission: Permission | None = None
    daily_tokens: Count | None = None


class UserUpdateParams(UserRef):
    """Null gives the role's own `maxPermission`, and no limit on `dailyTokens`."""

    role: Role | UnsetType = UNSET
    max_permission: Permission | UnsetType | None = UNSET
    daily_tokens: Count | UnsetType | None = UNSET
    disabled: bool | UnsetType = UNSET


class TokenListParams(Params):
    # Default: the caller. Anyone else's is for admins.
    user: UserName | None = None


class TokenCreateParams(TokenListParams):
    label: Name | None = None
    expires_in_seconds: PositiveSeconds | None = None


class TokenRef(Params):
    token_id: Name


class SignInLink(Record):
    """Opens the console as `user`, once."""

    user: str
    url: str
    expires_at: datetime


class SignInParams(Params):
    code: Name
