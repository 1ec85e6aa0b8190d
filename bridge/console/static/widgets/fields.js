// Form controls with their labels.

import { h } from "../lib/dom.js";

let lastId = 0;

export function field(label, control, hint) {
  control.id = `field-${++lastId}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    "div.field",
    h("label", { for: control.id }, label),
    control,
    hint && h("p.hint", { id: `${control.id}-hint` }, hint),
  );
}

export const input = (name, attributes) =>
  h("input", {
    name,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    ...attributes,
  });

/** `options` are pairs of a value and its label. A `value` that is not among them is added. */
export function select(name, options, { value, ...attributes } = {}) {
  const all =
    value && !options.some(([own]) => own === value) ? [...options, [value, value]] : options;
  const choices = all.map(([own, label, disabled]) => h("option", { value: own, disabled }, label));
  return h("select", { name, value, ...attributes }, choices);
}

export const checkbox = (label, attributes) =>
  h("label.check", h("input", { type: "checkbox", ...attributes }), label);

/** A few choices side by side, of which one holds. */
export function segments(name, label, options, chosen, onchange = () => {}) {
  const radio = ([value, text]) =>
    h("label", h("input", { type: "radio", name, value, checked: value === chosen }), text);
  return h(
    "div.segments",
    { role: "radiogroup", "aria-label": label, onchange: ({ target }) => onchange(target.value) },
    options.map(radio),
  );
}

/** Enter sends and Shift+Enter breaks the line. A touch keyboard has no Shift+Enter, so there Enter breaks it. */
export function submitOnEnter(event) {
  const touch = matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey;
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || touch) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}
