// A part of a page that is loaded from the bridge and kept current.

import { fill, h } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { every, oneAtATime } from "../lib/pace.js";
import { action } from "./actions.js";
import { empty, loading } from "./page.js";

const POLL_MS = 4000;
const PAGE_ROWS = 50;

export function failure(error) {
  const missing = error.code === "NOT_FOUND";
  return empty(
    missing ? "search" : "alert",
    missing ? "Not found" : "This could not be loaded",
    `${capital(error.message)}.`,
  );
}

/**
 * Shows `render(await load())`, and draws it again only when the data has changed.
 * With `once`, as for a form, the first success stands. What is shown stays through an outage.
 */
export function live({ bridge, signal }, load, render, { once = false } = {}) {
  const element = h("div.live", loading());
  let shown = null;
  const refresh = oneAtATime(async () => {
    if (signal.aborted || (once && shown)) return;
    try {
      const data = await load();
      const text = JSON.stringify(data);
      if (text !== shown && !signal.aborted) fill(element, render(data));
      shown = text;
    } catch (error) {
      if (error.code === "OFFLINE") return;
      shown = null;
      fill(element, failure(error));
    }
  });
  bridge.whenOpen(signal, refresh);
  every(POLL_MS, signal, () => document.hidden || refresh());
  return { element, refresh };
}

/** A `live` list from a method that pages by cursor, with a button for more. */
export function liveList(app, { method, key, params = () => ({}) }, render) {
  let pages = 1;

  async function load() {
    const items = [];
    let cursor;
    for (let page = 0; page < pages && cursor !== null; page++) {
      const result = await app.bridge.call(method, { ...params(), limit: PAGE_ROWS, cursor });
      items.push(...result[key]);
      cursor = result.cursor;
    }
    return { items, more: cursor !== null, params: params() };
  }

  function showMore() {
    pages++;
    return list.refresh();
  }

  const more = () => action("Show more", showMore, { style: ".more", "data-id": "more" });
  const list = live(app, load, (data) => [render(data.items), data.more && more()]);
  return list;
}
