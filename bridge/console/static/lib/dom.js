// Building elements. A string is always a text node, never markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/**
 * An element from "tag.class.class", optional attributes, and children.
 * `on…` adds a listener. An attribute that is false or null and an empty child are left out.
 */
export function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const { value, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, given] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), given);
    else if (given !== false && given != null)
      element.setAttribute(name, given === true ? "" : given);
  }
  for (const child of present(children)) element.append(child);
  // After the children, because a <select> can only take the value of an option that it has.
  if (value != null) element.value = value;
  return element;
}

/**
 * Replace the children. One that stays is not detached, so a click or a selection in it survives.
 * Keyboard focus moves to the new element with the same `data-id`.
 */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.id;
  const wanted = new Set(
    present(children).map((child) => (child instanceof Node ? child : new Text(child))),
  );
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
  if (focused)
    parent.querySelector(`[data-id="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  return parent;
}

/** The address of a view, such as `href("sessions", id)`. */
export const href = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

export function go(...parts) {
  location.hash = href(...parts);
}

/** Offer bytes as a download. The type keeps a browser from ever showing them as a page. */
export function save(name, content) {
  const url = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
