"""The `user.*` and `token.*` methods."""

from contract import accounts as a
from contract.methods import Method, NoParams

USER_ME = Method("user.me", NoParams, a.User, "The caller, with their limits and workspaces.")
USER_LIST = Method("user.list", NoParams, a.UserPage, "Every user. Only admins see their limits.")
USER_CREATE = Method("user.create", a.UserCreateParams, a.NewUser, "Add a user, with a token.")
USER_UPDATE = Method("user.update", a.UserUpdateParams, a.User, "Change a role or a limit.")
USER_DISABLE = Method("user.disable", a.UserRef, a.User, "Lock a user out and stop their turns.")
USER_LINK = Method("user.link", a.TokenListParams, a.SignInLink, "A one-time link to the console.")
TOKEN_CREATE = Method("token.create", a.TokenCreateParams, a.NewToken, "Add a token.")
TOKEN_LIST = Method("token.list", a.TokenListParams, a.TokenPage, "A user's tokens, by id.")
TOKEN_REVOKE = Method(
    "token.revoke", a.TokenRef, a.Revoked, "Withdraw a token, and stop what it started."
)
