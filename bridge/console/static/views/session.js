// One session, live.

import { fill, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { oncePerFrame } from "../lib/pace.js";
import { follow } from "../net/follower.js";
import { composer } from "../transcript/composer.js";
import { itemView } from "../transcript/items.js";
import { Transcript } from "../transcript/model.js";
import { sessionPanel } from "../transcript/panel.js";
import { Scroller } from "../transcript/scroller.js";
import { failure } from "../widgets/live.js";
import { backLink, loading } from "../widgets/page.js";
import { sessionBadge } from "../widgets/session-badge.js";

export function sessionView(app, sessionId) {
  const context = {
    app,
    call: (method, params) => app.bridge.call(method, { sessionId, ...params }),
  };
  let transcript = new Transcript();
  let session = null;

  const scroller = new Scroller((item) => itemView(item, context), app.signal);
  const writer = composer(context, sessionId, () => scroller.follow());
  const panel = sessionPanel(context, () => reconcile());
  const [title, state] = [h("h1.clip", "Session"), h("span")];
  const partial = h(
    "p.hint.partial",
    { hidden: true },
    "The oldest events of this session are not shown.",
  );
  const conversation = [
    h("div.conversation", partial, scroller.element, writer.element),
    panel.element,
  ];
  const body = h("div.session-body", loading());
  const togglePanel = () => (details.ariaExpanded = element.classList.toggle("with-panel"));
  const details = h(
    "button.button.quiet.square.panel-switch",
    { "aria-label": "Details", "aria-expanded": "false", onclick: togglePanel },
    icon("info"),
  );
  const element = h(
    "div.session",
    h("header.session-head", backLink("#/sessions", "sessions"), title, state, details),
    body,
  );

  const drawSurroundings = oncePerFrame(() => {
    partial.hidden = !transcript.isPartial;
    writer.showQueue(transcript.waiting);
    panel.show(session, transcript);
  });
  let shown = null;

  const reconcile = follow(app, sessionId, {
    reset() {
      transcript = new Transcript();
    },
    event(event) {
      transcript.add(event);
      scroller.refresh();
      drawSurroundings();
    },
    caughtUp() {
      fill(body, conversation);
      if (shown !== transcript) scroller.show(transcript.items);
      shown = transcript;
    },
    session(latest) {
      session = latest;
      title.textContent = title.title = session.title || sessionId;
      app.setTitle(title.textContent);
      fill(state, sessionBadge(session));
      writer.showSession(session);
      drawSurroundings();
    },
    failed(error) {
      fill(state);
      fill(body, failure(error));
    },
  });
  return element;
}
