// Keyboard shortcuts. An element names its own in `data-key`, and `data-row` marks a list's rows.

import { h } from "../lib/dom.js";
import { dialog } from "./dialog.js";

const SEQUENCE_MS = 1500;
const TYPING = "textarea, select, input:not([type=checkbox], [type=radio])";
const SHORTCUTS = [
  ["Go to sessions, approvals", "g s", "g a"],
  ["Go to schedules, status", "g c", "g t"],
  ["Go to users, your account", "g u", "g m"],
  ["New session, schedule or user", "n"],
  ["Search, or write a message", "/"],
  ["Next, previous row or approval", "j", "k"],
  ["Allow, deny that approval", "Shift A", "Shift D"],
  ["Select it for a batch", "x"],
  ["Send, start a new line", "Enter", "Shift Enter"],
  ["Start, end of a transcript", "Home", "End"],
  ["Leave a field or a dialog", "Esc"],
];

export function showShortcuts() {
  const rows = SHORTCUTS.map(([what, ...keys]) =>
    h(
      "div",
      h("dt", what),
      h(
        "dd",
        keys.map((key) => h("kbd", key)),
      ),
    ),
  );
  dialog("Keyboard shortcuts", h("dl.shortcuts", rows));
}

function step(by) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const at = rows.indexOf(document.activeElement.closest("[data-row]"));
  (at < 0 ? rows[0] : rows[at + by])?.focus();
}

/** A key inside a row works only while that row has the focus. */
function targetOf(key) {
  const row = document.activeElement.closest("[data-row]");
  const named = document.querySelectorAll(`[data-key="${CSS.escape(key)}"]:not([hidden])`);
  return [...named].find((element) => [null, row].includes(element.closest("[data-row]")));
}

export function listenForKeys(signal) {
  let prefixAt = -Infinity;

  function onKey(event) {
    const { target, timeStamp } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]"))
      return;
    if (target.matches(TYPING)) {
      if (event.key === "Escape") target.closest("[tabindex]")?.focus();
      return;
    }
    // Caps Lock must not stand in for Shift.
    const letter = event.shiftKey || event.key.length > 1 ? event.key : event.key.toLowerCase();
    const key = timeStamp - prefixAt < SEQUENCE_MS ? `g ${letter}` : letter;
    prefixAt = key === "g" ? timeStamp : -Infinity;
    if (key === "j" || key === "k") return step(key === "j" ? 1 : -1);
    const element = !event.repeat && targetOf(key);
    if (!element) return;
    event.preventDefault();
    if (element.matches(TYPING)) element.focus();
    else element.click();
  }

  addEventListener("keydown", onKey, { signal });
}
