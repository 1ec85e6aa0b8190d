// The signed-in user, and this browser's settings.

import { notificationSwitch } from "../approvals/notifications.js";
import { h } from "../lib/dom.js";
import { applyTheme, theme } from "../lib/preferences.js";
import { action } from "../widgets/actions.js";
import { segments } from "../widgets/fields.js";
import { live } from "../widgets/live.js";
import { facts, page, section } from "../widgets/page.js";
import { tokenSection } from "../widgets/tokens.js";
import { userFacts } from "../widgets/user-fields.js";

const THEMES = [
  ["", "System"],
  ["light", "Light"],
  ["dark", "Dark"],
];

function chooseTheme(name) {
  theme.set(name);
  applyTheme();
}

export function accountView(app) {
  const about = live(
    app,
    () => app.bridge.call("user.me"),
    (me) => h("div.card", facts([["Name", me.name], ...userFacts(me)])),
  );
  const settings = facts([
    ["Theme", segments("theme", "Theme", THEMES, theme.get() ?? "", chooseTheme)],
    ["New approvals", notificationSwitch()],
  ]);
  return page(
    { title: "Account", actions: action("Sign out", () => app.signOut()) },
    about.element,
    section("This browser", h("div.card.settings", settings)),
    tokenSection(app, app.bridge.me.name),
  );
}
