// Following one session: its log by offset, and its state by `session.get`.

import { every, oneAtATime } from "../lib/pace.js";

// How far back a session is read when it is opened.
const MOST_EVENTS = 100_000;
const PAGE_EVENTS = 5000;
// What a session waits on, and its settings, change with no event.
const RECONCILE_MS = 3000;
const CHANGE_STATE = new Set(["status", "approval"]);

/**
 * Tells `listener` of each event once and in order, across dropped connections:
 * `reset()` before the first event of a log, `event(event)`, `caughtUp()`, `session(session)`
 * and `failed(error)`. Returns a function that reads the session's state again.
 */
export function follow({ bridge, signal }, sessionId, listener) {
  const call = async (method, params) => {
    const result = await bridge.call(method, { sessionId, ...params });
    signal.throwIfAborted();
    return result;
  };
  let offset;
  // Tells this log from that of an earlier session with the same id.
  let createdAt = null;
  let live = false;
  // Where the log ended when the session was last read.
  let head = 0;

  function note(session) {
    head = session.offset;
    listener.session(session);
  }

  function take(event) {
    offset = event.offset;
    listener.event(event);
  }

  function fail(error) {
    live = false;
    if (!signal.aborted && error.code !== "OFFLINE") listener.failed(error);
  }

  async function readUpTo(last) {
    while ((offset ?? 0) < last) {
      const page = await call("session.events", { after: offset, limit: PAGE_EVENTS });
      page.events.forEach(take);
      offset = page.offset;
      if (!page.events.length) break;
    }
  }

  function startOver(session, after) {
    createdAt = session.createdAt;
    offset = after;
    listener.reset();
  }

  async function join() {
    live = false;
    const session = await call("session.get");
    if (session.createdAt !== createdAt || session.offset < offset) {
      startOver(session, session.offset > MOST_EVENTS ? session.offset - MOST_EVENTS : undefined);
    }
    note(session);
    try {
      await readUpTo(session.offset);
    } catch (error) {
      if (error.code !== "OFFSET_OUT_OF_RANGE") throw error;
      startOver(session, undefined);
      await readUpTo(session.offset);
    }
    offset ??= 0;
    live = true;
    listener.caughtUp();
    await bridge.call("session.subscribe", { sessionId, after: offset });
    // The bridge runs calls concurrently, so an unsubscribe may have overtaken this one.
    if (signal.aborted) leave();
  }

  function leave() {
    bridge.call("session.unsubscribe", { sessionId }).catch(() => {});
  }

  const resume = oneAtATime(() => join().catch(fail));
  const reconcile = oneAtATime(() => call("session.get").then(note, fail));

  bridge.onNotification("session.update", signal, (event) => {
    if (!live || event.sessionId !== sessionId || event.offset !== offset + 1) return;
    take(event);
    if (CHANGE_STATE.has(event.type)) reconcile();
  });
  bridge.onNotification(
    "session.unsubscribed",
    signal,
    (notice) => notice.sessionId === sessionId && resume(),
  );
  bridge.whenOpen(signal, resume);
  every(
    RECONCILE_MS,
    signal,
    () => document.hidden || (live && offset >= head ? reconcile() : resume()),
  );
  signal.addEventListener("abort", leave);
  return reconcile;
}
