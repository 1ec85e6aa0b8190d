// The parts that views are laid out with.

import { h } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { icon } from "../lib/icons.js";

const TONES = {
  good: "allowed completed active ok",
  busy: "running checking working",
  warn: "pending waiting paused missed interrupted unauthenticated",
  bad: "denied failed unavailable broken disabled",
};

export const toneOf = (status) =>
  Object.keys(TONES).find((tone) => TONES[tone].split(" ").includes(status)) ?? "plain";

export const badge = (status, label = capital(status)) => h(`span.badge.${toneOf(status)}`, label);

export const backLink = (to, label) =>
  h("a.button.quiet.square", { href: to, "aria-label": `Back to ${label}` }, icon("back"));

export const newLink = (to, label) =>
  h("a.button.primary", { href: to, "data-key": "n" }, icon("plus"), label);

export function page({ title, back, actions }, ...content) {
  return h(
    "div.page",
    h("header.page-head", back, h("h1", title), actions && h("div.buttons", actions)),
    content,
  );
}

export function section(title, content, ...actions) {
  return h("section.section", h("header", h("h2", title), actions), content);
}

export function empty(symbol, title, advice, ...actions) {
  return h("div.empty", icon(symbol), h("h2", title), h("p", advice), actions);
}

export const loading = () =>
  h("div.loading", { role: "status", "aria-label": "Loading" }, h("span.spinner"));

/** Small facts on one line. */
export const meta = (...parts) =>
  h(
    "div.meta",
    parts.filter(Boolean).map((part) => h("span", part)),
  );

/** Pairs of a name and a value. Those with no value are left out. */
export function facts(pairs) {
  return h(
    "dl.facts",
    pairs.map(([name, value]) => value && h("div", h("dt", name), h("dd", value))),
  );
}

/** One row of a `rows` list, which is a link if it has somewhere `to` go. */
export function row({ to, title, details, note }, ...trailing) {
  const body = [
    h("div.row-main", h("div.row-title", title), details && meta(...details), note),
    h("div.row-end", trailing),
  ];
  return h(
    "li",
    to ? h("a.row", { href: to, "data-row": true, "data-id": to }, body) : h("div.row", body),
  );
}

export const rows = (items) => h("ul.rows", items);

export function tabs(label, current, ...links) {
  const link = ([to, text]) => h("a", { href: to, "aria-current": to === current && "page" }, text);
  return h("nav.segments", { "aria-label": label }, links.map(link));
}
