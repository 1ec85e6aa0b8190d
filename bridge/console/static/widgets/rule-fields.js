// The fields that say when a schedule runs, with a preview of its next times.

import { fill, h } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { afterPause, oneAtATime } from "../lib/pace.js";
import { dateTime, localInput, until } from "../lib/time.js";
import { field, input, segments, select } from "./fields.js";

const KINDS = [
  ["cron", "Calendar"],
  ["everySeconds", "Interval"],
  ["at", "Once"],
];
const UNITS = [
  [86400, "days"],
  [3600, "hours"],
  [60, "minutes"],
  [1, "seconds"],
];
const EXAMPLES = [
  ["0 * * * *", "Hourly"],
  ["0 9 * * *", "Daily"],
  ["0 9 * * 1-5", "Weekdays"],
  ["0 9 * * 1", "Weekly"],
  ["0 9 1 * *", "Monthly"],
];
const HOUR_SECONDS = 3600;

/** `rule()` gives the params. A rule that was left alone gives none, so an edit cannot shift it. */
export function ruleFields(bridge, schedule) {
  const saved = schedule ?? {
    cron: "0 9 * * 1-5",
    timezone: Intl.DateTimeFormat().resolvedOptions().timeZone,
  };
  let kind = KINDS.find(([name]) => saved[name])[0];
  const seconds = saved.everySeconds ?? HOUR_SECONDS;
  const [size] = UNITS.find(([each]) => seconds % each === 0);
  const cron = input("cron", { class: "mono", value: saved.cron ?? "0 9 * * 1-5", required: true });
  const zone = input("timezone", { value: saved.timezone ?? "UTC", list: "zones", required: true });
  const count = input("count", { type: "number", min: 1, value: seconds / size, required: true });
  const unit = select("unit", UNITS, { value: size });
  const at = input("at", {
    type: "datetime-local",
    value: localInput(saved.at ?? Date.now() + HOUR_SECONDS * 1000),
    required: true,
  });
  const zones = h(
    "datalist",
    { id: "zones" },
    Intl.supportedValuesOf("timeZone").map((value) => h("option", { value })),
  );
  const example = ([value, label]) => {
    const onclick = () => {
      cron.value = value;
      showPreview();
    };
    return h("button.button.small", { type: "button", onclick }, label);
  };
  const fieldsFor = {
    cron: [
      h(
        "div.field-grid",
        field("Cron expression", cron, "min hour day month weekday"),
        field("Time zone", zone),
        zones,
      ),
      h("div.buttons", EXAMPLES.map(example)),
    ],
    everySeconds: h("div.field-grid", field("Every", count), field("Unit", unit)),
    at: field("Date and time", at, "In this browser’s time zone."),
  };
  const typed = () =>
    ({
      cron: () => ({ cron: cron.value, timezone: zone.value }),
      everySeconds: () => ({ everySeconds: count.value * unit.value }),
      at: () => ({ at: new Date(at.value) }),
    })[kind]();
  const untouched = JSON.stringify(typed());
  const isKept = () => schedule && JSON.stringify(typed()) === untouched;

  const preview = h("div.preview", { role: "status", "aria-label": "Next runs" });
  const showPreview = oneAtATime(async () => {
    const rule = isKept() && saved.anchor ? { ...typed(), anchor: saved.anchor } : typed();
    try {
      const { description, times } = await bridge.call("schedule.preview", rule);
      const time = (each) =>
        h(
          "li",
          dateTime(each, rule.timezone),
          h("span.muted", { "aria-hidden": "true" }, until(each)),
        );
      fill(preview, h("strong", description), h("ol", times.map(time)));
    } catch (error) {
      fill(preview, h("p.problem", capital(error.message)));
    }
  });

  const fields = h("div.stack", { oninput: afterPause(showPreview) });

  function choose(chosen) {
    kind = chosen;
    fill(fields, fieldsFor[kind]);
    showPreview();
  }

  choose(kind);
  const element = h(
    "div.columns",
    h("div.stack", segments("kind", "Kind of schedule", KINDS, kind, choose), fields),
    preview,
  );
  return { element, rule: () => (isKept() ? {} : typed()) };
}
