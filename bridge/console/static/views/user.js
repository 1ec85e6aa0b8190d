// One user, for admins.

import { h } from "../lib/dom.js";
import { RpcError } from "../net/connection.js";
import { action } from "../widgets/actions.js";
import { ask } from "../widgets/dialog.js";
import { live } from "../widgets/live.js";
import { backLink, badge, facts, page } from "../widgets/page.js";
import { tokenSection } from "../widgets/tokens.js";
import { limitsOf, userFacts, userFields } from "../widgets/user-fields.js";
import { adminsOnly } from "./users.js";

export function userView(app, name) {
  const { bridge } = app;
  if (bridge.me.role !== "admin") return adminsOnly();
  const change = (method, params) => bridge.call(method, { name, ...params }).then(view.refresh);
  const tokens = tokenSection(app, name);

  async function load() {
    const user = (await bridge.call("user.list")).users.find((each) => each.name === name);
    if (!user)
      throw new RpcError({ message: `there is no user ${name}`, data: { code: "NOT_FOUND" } });
    return user;
  }

  function render(user) {
    const edit = () =>
      ask(
        {
          title: `Edit ${name}`,
          verb: "Save",
          submit: (values) => change("user.update", limitsOf(values)),
        },
        userFields(user),
      );
    const disable = () =>
      ask(
        {
          title: `Disable ${name}?`,
          verb: "Disable",
          danger: true,
          submit: () => change("user.disable"),
        },
        h("p.muted", "They are locked out at once, and their turns are stopped."),
      );
    const actions = [
      user.disabled
        ? action("Enable", () => change("user.update", { disabled: false }))
        : name !== "owner" && action("Disable…", disable, { style: ".quiet.risky" }),
      action("Edit", edit),
    ];
    const about = facts([
      ["Status", badge(user.disabled ? "disabled" : "active")],
      ...userFacts(user),
    ]);
    app.setTitle(name);
    return page(
      { title: name, back: backLink("#/users", "users"), actions },
      h("div.card", about),
      tokens,
    );
  }

  const view = live(app, load, render);
  return view.element;
}
