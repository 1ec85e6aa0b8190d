// A small bar chart of one figure by day.

import { h } from "../lib/dom.js";
import { capital, compact, exact } from "../lib/format.js";

const DAYS = 30;
const DAY_MS = 86_400_000;

const dayName = (day) =>
  new Date(day).toLocaleDateString([], { day: "numeric", month: "short", timeZone: "UTC" });

/** `usage` is the bridge's days, in UTC. It leaves out those on which nothing happened. */
export function dayChart(usage, figure) {
  const known = new Map(usage.map((entry) => [entry.day, entry[figure]]));
  const days = Array.from({ length: DAYS }, (_, index) => {
    const day = new Date(Date.now() - (DAYS - 1 - index) * DAY_MS).toISOString().slice(0, 10);
    return { name: dayName(day), value: known.get(day) ?? 0 };
  });
  const values = days.map(({ value }) => value);
  const peak = Math.max(...values);
  const bars = days.map(({ name, value }) => {
    const bar = h(value ? "span.bar" : "span.bar.none");
    bar.style.height = `${(100 * value) / (peak || 1)}%`;
    return h("span", { title: `${name}: ${exact(value)} ${figure}` }, bar);
  });
  const inWords = days.filter(({ value }) => value).map(({ name, value }) => `${name}: ${value}`);
  return h(
    "figure.chart.card",
    h(
      "figcaption",
      h("span.muted", `${capital(figure)} in ${DAYS} days`),
      h("strong", compact(values.reduce((sum, value) => sum + value))),
    ),
    h(
      "div.bars",
      { role: "img", "aria-label": `${capital(figure)} by day. ${inWords.join(", ") || "None"}` },
      bars,
    ),
    h(
      "div.axis",
      h("span", days[0].name),
      h("span", `Peak ${compact(peak)}`),
      h("span", `Today ${compact(values.at(-1))}`),
    ),
  );
}
