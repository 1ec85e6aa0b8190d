// Modal dialogs.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { copyButton, form } from "./actions.js";

export function dialog(title, content, style = "") {
  const close = h(
    "button.button.quiet.square",
    { "aria-label": "Close", onclick: () => element.close() },
    icon("cross"),
  );
  const element = h(
    `dialog${style}`,
    { "aria-label": title, onclose: () => element.remove() },
    h("header", h("h2", title), close),
    content,
  );
  document.body.append(element);
  element.showModal();
  element.querySelector("input, select, textarea")?.focus();
  return element;
}

export function closeDialogs() {
  for (const element of document.querySelectorAll("dialog")) element.close();
}

/** A form that closes once `submit` has succeeded. */
export function ask({ title, verb, danger = false, submit }, ...fields) {
  const finish = async (values) => {
    await submit(values);
    element.close();
  };
  const cancel = h("button.button", { type: "button", onclick: () => element.close() }, "Cancel");
  const buttons = h(
    "div.buttons.end",
    cancel,
    h(`button.button.${danger ? "danger" : "primary"}`, verb),
  );
  const element = dialog(title, form("form.stack", finish, fields, buttons));
}

export function showSecret(title, explanation, secret) {
  const box = h("input.mono", {
    value: secret,
    readonly: true,
    "aria-label": title,
    onfocus: () => box.select(),
  });
  dialog(
    title,
    h("div.stack", h("p.muted", explanation), h("div.secret", box, copyButton(secret))),
  );
}
