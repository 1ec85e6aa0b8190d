// The frame around every view: navigation, the state of the connection, and the tab's title.

import { notifyOfApprovals } from "./approvals/notifications.js";
import { h } from "./lib/dom.js";
import { icon } from "./lib/icons.js";
import { Inbox } from "./net/inbox.js";
import { resolve } from "./routes.js";
import { closeDialogs } from "./widgets/dialog.js";
import { listenForKeys, showShortcuts } from "./widgets/keyboard.js";

const SECTIONS = [
  ["sessions", "Sessions", "g s"],
  ["approvals", "Approvals", "g a"],
  ["schedules", "Schedules", "g c"],
  ["status", "Status", "g t"],
  ["users", "Users", "g u"],
  ["account", "Account", "g m"],
];

export function shell({ bridge, signal, signOut }) {
  const inbox = new Inbox(bridge, signal);
  const links = Object.fromEntries(
    SECTIONS.map(([name, label, key]) => [
      name,
      h(`a.to-${name}`, { href: `#/${name}`, "data-key": key }, icon(name), h("span.label", label)),
    ]),
  );
  const count = h("span.count", { hidden: true });
  const who = h("span.who");
  const outage = h("div.outage", { role: "status" });
  const main = h("main", { tabindex: -1 });
  links.approvals.append(count);
  links.account.append(who);
  links.users.hidden = true;

  let visit = null;
  let title = "";

  function showTitle() {
    const waiting = inbox.mine.length;
    count.hidden = !waiting;
    count.textContent = waiting;
    document.title = `${waiting ? `(${waiting}) ` : ""}${title ? `${title} · ` : ""}acp-bridge`;
  }

  function setTitle(text) {
    title = text;
    showTitle();
  }

  function navigate() {
    if (!bridge.me) return;
    visit?.abort();
    visit = new AbortController();
    closeDialogs();
    const { section, view, id } = resolve(location.hash);
    for (const [name, link] of Object.entries(links))
      link.ariaCurrent = name === section ? "page" : null;
    main.replaceChildren(view({ bridge, inbox, signOut, setTitle, signal: visit.signal }, id));
    setTitle(main.querySelector("h1")?.textContent);
    main.scrollTop = 0;
    (main.querySelector("[data-autofocus]") ?? main).focus();
  }

  bridge.whenOpen(signal, () => {
    outage.replaceChildren();
    who.textContent = bridge.me.name;
    links.users.hidden = bridge.me.role !== "admin";
    if (!visit) navigate();
  });
  bridge.addEventListener("lost", () => {
    if (!outage.firstChild)
      outage.append(h("span.spinner"), "The bridge cannot be reached. Reconnecting…");
  });
  inbox.addEventListener("change", showTitle);
  addEventListener("hashchange", navigate, { signal });
  signal.addEventListener("abort", () => {
    visit?.abort();
    closeDialogs();
  });
  listenForKeys(signal);
  notifyOfApprovals(inbox);

  const brand = h("div.brand", h("img", { src: "console/icon.svg", alt: "" }), "acp-bridge");
  const help = h(
    "button.help",
    { "data-key": "?", onclick: showShortcuts },
    icon("keyboard"),
    "Shortcuts",
  );
  const { account, ...sections } = links;
  return h(
    "div.shell",
    h("nav", { "aria-label": "Sections" }, brand, Object.values(sections), help, account),
    h("div.stage", outage, main),
  );
}
