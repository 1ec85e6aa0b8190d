// Creating a schedule, or editing one.

import { go, h, href } from "../lib/dom.js";
import { form } from "../widgets/actions.js";
import { field, input, select } from "../widgets/fields.js";
import { live } from "../widgets/live.js";
import { backLink, page } from "../widgets/page.js";
import { ruleFields } from "../widgets/rule-fields.js";
import { taskFields, taskOf } from "../widgets/task-fields.js";

function unattendedFields({ missed, overlap, approvals: { timeout, onTimeout } = {} }) {
  const minutes = input("minutes", {
    type: "number",
    min: 0,
    step: "any",
    value: timeout && timeout / 60,
    placeholder: "The bridge’s default",
  });
  return h(
    "div.field-grid",
    field(
      "If the bridge was down",
      select(
        "missed",
        [
          ["skip", "Skip what was missed"],
          ["latest", "Run once, late"],
        ],
        { value: missed },
      ),
    ),
    field(
      "If the last run has not ended",
      select(
        "overlap",
        [
          ["skip", "Skip this run"],
          ["merge", "Run once after it"],
        ],
        { value: overlap },
      ),
    ),
    field("Minutes to wait for an approval", minutes),
    field(
      "If nobody decides",
      select(
        "onTimeout",
        [
          ["", "The bridge’s default"],
          ["deny", "Deny and go on"],
          ["cancel", "Cancel the run"],
        ],
        { value: onTimeout },
      ),
    ),
  );
}

export function scheduleFormView(app, scheduleId) {
  const { bridge } = app;
  const back = scheduleId ? href("schedules", scheduleId) : "#/schedules";

  function render([capabilities, schedule]) {
    const when = ruleFields(bridge, schedule);
    const saved = schedule ?? {};

    async function submit(values) {
      const { name, missed, overlap, minutes, onTimeout } = values;
      // An update replaces these two whole, so what the form has no field for is carried over.
      const task = { ...saved.task, ...taskOf(values) };
      const approvals = {
        ...saved.approvals,
        timeout: minutes ? minutes * 60 : undefined,
        onTimeout: onTimeout || undefined,
      };
      const params = {
        name,
        missed,
        overlap,
        task,
        approvals,
        ...when.rule(),
        scheduleId,
        revision: saved.revision,
      };
      const result = await bridge.call(schedule ? "schedule.update" : "schedule.create", params);
      go("schedules", result.scheduleId);
    }

    const group = (legend, ...fields) => h("fieldset.card.stack", h("legend", legend), fields);
    const prompt = h("textarea", {
      name: "taskPrompt",
      rows: 3,
      required: true,
      value: saved.task?.taskPrompt,
    });
    return form(
      "form.stack",
      submit,
      group(
        "What",
        field("Name", input("name", { value: saved.name, required: true, maxlength: 256 })),
        field("Task", prompt),
        taskFields(bridge.me, capabilities, saved.task),
      ),
      group("When", when.element),
      group("While nobody is watching", unattendedFields(saved)),
      h(
        "div.buttons.end",
        h("a.button", { href: back }, "Cancel"),
        h("button.button.primary", schedule ? "Save" : "Create schedule"),
      ),
    );
  }

  const load = () =>
    Promise.all([
      bridge.call("acp.capabilities"),
      scheduleId && bridge.call("schedule.get", { scheduleId }),
    ]);
  return page(
    { title: scheduleId ? "Edit schedule" : "New schedule", back: backLink(back, "schedules") },
    live(app, load, render, { once: true }).element,
  );
}
