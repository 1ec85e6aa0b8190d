// One user's tokens and sign-in links.

import { h } from "../lib/dom.js";
import { ago, dateTime } from "../lib/time.js";
import { credentials } from "../net/credentials.js";
import { action } from "./actions.js";
import { ask, showSecret } from "./dialog.js";
import { field, input, select } from "./fields.js";
import { live } from "./live.js";
import { badge, row, rows, section } from "./page.js";

const DAY_SECONDS = 86_400;
const LIFETIMES = [
  ["", "Never"],
  ...[7, 30, 90, 365].map((days) => [days * DAY_SECONDS, `In ${days} days`]),
];

export const showToken = (user, token) =>
  showSecret(`Token for ${user}`, "Copy it now. It will not be shown again.", token);

export function tokenSection(app, user) {
  const { bridge } = app;

  async function makeLink() {
    const { url, expiresAt } = await bridge.call("user.link", { user });
    // The address that reached the bridge from here is the likeliest to reach it from elsewhere.
    const link = new URL(new URL(url).hash, location.href).href;
    showSecret(
      `Sign-in link for ${user}`,
      `It signs in one browser, once, until ${dateTime(expiresAt)}.`,
      link,
    );
  }

  function create() {
    const submit = async ({ label, lifetime }) => {
      const { token } = await bridge.call("token.create", {
        user,
        label,
        expiresInSeconds: Number(lifetime) || undefined,
      });
      showToken(user, token);
      list.refresh();
    };
    ask(
      { title: "New token", verb: "Create", submit },
      field("Label", input("label", { required: true })),
      field("Expires", select("lifetime", LIFETIMES)),
    );
  }

  function tokenRow({ tokenId, label, createdAt, expiresAt }) {
    const submit = () => bridge.call("token.revoke", { tokenId }).then(list.refresh);
    const revoke = () =>
      ask(
        { title: "Revoke this token?", verb: "Revoke", danger: true, submit },
        h("p.muted", "It stops working at once, and the turns that it started are stopped."),
      );
    return row(
      {
        title: label || "No label",
        details: [
          tokenId,
          ["Made ", ago(createdAt)],
          expiresAt && `Expires ${dateTime(expiresAt)}`,
        ],
      },
      tokenId === credentials.get()?.tokenId && badge("active", "This browser"),
      action("Revoke…", revoke, { style: ".small.risky" }),
    );
  }

  const list = live(
    app,
    () => bridge.call("token.list", { user }),
    ({ tokens }) =>
      tokens.length ? rows(tokens.map(tokenRow)) : h("p.muted", "There are no tokens."),
  );
  return section(
    "Tokens",
    list.element,
    action("Sign-in link", makeLink, { style: ".small" }),
    action("New token", create, { style: ".small" }),
  );
}
