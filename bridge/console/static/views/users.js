// The list of users, for admins.

import { href } from "../lib/dom.js";
import { action } from "../widgets/actions.js";
import { ask } from "../widgets/dialog.js";
import { field, input } from "../widgets/fields.js";
import { live } from "../widgets/live.js";
import { badge, empty, page, row, rows } from "../widgets/page.js";
import { showToken } from "../widgets/tokens.js";
import { limitsOf, userDetails, userFields } from "../widgets/user-fields.js";

export const adminsOnly = () =>
  page(
    { title: "Users" },
    empty("users", "This page is for admins", "Your own tokens are under Account."),
  );

const userRow = (user) =>
  row(
    { to: href("users", user.name), title: user.name, details: userDetails(user) },
    user.disabled && badge("disabled"),
  );

export function usersView(app) {
  const { bridge } = app;
  if (bridge.me.role !== "admin") return adminsOnly();

  function create() {
    const submit = async (values) => {
      const { name, token } = await bridge.call("user.create", {
        name: values.name,
        ...limitsOf(values),
      });
      showToken(name, token);
      list.refresh();
    };
    ask(
      { title: "New user", verb: "Create", submit },
      field("Name", input("name", { required: true }), "Letters, digits and . _ @ -"),
      userFields(),
    );
  }

  const list = live(
    app,
    () => bridge.call("user.list"),
    ({ users }) => rows(users.map(userRow)),
  );
  return page(
    {
      title: "Users",
      actions: action("New user", create, { style: ".primary", symbol: "plus", "data-key": "n" }),
    },
    list.element,
  );
}
