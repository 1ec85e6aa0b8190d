// The bridge's health and use.

import { h, href } from "../lib/dom.js";
import { dayChart } from "../widgets/chart.js";
import { live } from "../widgets/live.js";
import { badge, page, row, rows, section } from "../widgets/page.js";
import { providersOf } from "../widgets/task-fields.js";

const PROBE_WORDS = {
  ok: "Ready",
  missing: "Not installed",
  unauthenticated: "Not logged in",
  broken: "Down",
};

function providerRows(capabilities) {
  const probes = new Map(
    capabilities.providerProbeSummary.map((probe) => [probe.providerId, probe]),
  );
  const entries = providersOf(capabilities).toSorted((one, other) => other.enabled - one.enabled);
  return entries.map(({ providerId, label, targets, enabled, unavailableReason }) => {
    const { status = enabled ? "ok" : "broken", version } = probes.get(providerId) ?? {};
    const details = [
      targets.includes("gateway") ? "Gateway" : "Agent",
      providerId !== label.toLowerCase() && providerId,
      version && `Version ${version}`,
    ];
    return row(
      { title: label, details, note: unavailableReason && h("p.reason", unavailableReason) },
      badge(status, PROBE_WORDS[status]),
    );
  });
}

export function statusView(app) {
  const { bridge } = app;

  function agentRow({ user, sessionId, provider, busy }) {
    const to = user === bridge.me.name && href("sessions", sessionId);
    return row(
      { to, title: provider, details: [user, sessionId] },
      badge(busy ? "working" : "idle"),
    );
  }

  function render([capabilities, { days, agents, sandbox }]) {
    const list = (items, otherwise) => (items.length ? rows(items) : h("p.muted", otherwise));
    return [
      h("div.columns", dayChart(days, "turns"), dayChart(days, "tokens")),
      section("Providers", list(providerRows(capabilities), "No provider is configured.")),
      section(
        "Live agents",
        list(agents.map(agentRow), "No agent is running. One starts when a session needs it."),
      ),
      section("Sandbox", h("p.muted", sandbox)),
    ];
  }

  const load = () => Promise.all([bridge.call("acp.capabilities"), bridge.call("system.status")]);
  return page({ title: "Status" }, live(app, load, render).element);
}
