// Buttons and forms that call the bridge: busy while they wait, and loud when they fail.

import { h } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { icon } from "../lib/icons.js";

const TOAST_MS = { done: 4000, problem: 9000 };
const MOST_TOASTS = 3;

export function toast(message, kind = "done") {
  const tray = document.getElementById("toasts");
  const note = h(`div.toast.${kind}`, icon(kind === "done" ? "check" : "alert"), capital(message));
  tray.append(note);
  if (tray.children.length > MOST_TOASTS) tray.firstChild.remove();
  setTimeout(() => note.remove(), TOAST_MS[kind]);
}

export const complain = (error) => toast(error.message, "problem");

/** It is marked busy and not disabled, because a disabled element loses the keyboard's focus. */
async function whileBusy(element, work, failed) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    failed(error);
  } finally {
    element.ariaBusy = null;
  }
}

/** `style` is further classes, such as ".primary". */
export function action(label, work, { style = "", symbol, ...attributes } = {}) {
  // By the second click of a double click, another button may have moved under the pointer.
  const onclick = ({ detail }) => detail > 1 || whileBusy(button, work, complain);
  const button = h(
    `button.button${style}`,
    { type: "button", onclick, ...attributes },
    symbol && icon(symbol),
    label,
  );
  return button;
}

/** `submit` gets the fields by name. What it throws is shown before the last child. */
export function form(spec, submit, ...children) {
  const problem = h("p.problem", { role: "alert" });
  const onsubmit = (event) => {
    event.preventDefault();
    problem.textContent = "";
    whileBusy(
      element,
      () => submit(valuesOf(element)),
      (error) => (problem.textContent = capital(error.message)),
    );
  };
  const element = h(spec, { onsubmit }, children.slice(0, -1), problem, children.at(-1));
  return element;
}

export const valuesOf = (element) => Object.fromEntries(new FormData(element));

/** Browsers have no clipboard for a page on plain HTTP, unless it is local. */
export function copyButton(text) {
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    toast("Copied");
  };
  return navigator.clipboard && action("Copy", copy, { style: ".quiet.small", symbol: "copy" });
}
