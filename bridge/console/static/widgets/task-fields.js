// The fields that say how a turn runs, for a new session and for a schedule.

import { fill, h } from "../lib/dom.js";
import { field, input, select } from "./fields.js";

export const PERMISSIONS = [
  ["read-only", "Read only"],
  ["ask", "Ask before changes"],
  ["edit", "Edit files without asking"],
  ["full", "Do anything that rules allow"],
];

export function permissionsUpTo({ maxPermission }) {
  return PERMISSIONS.slice(0, PERMISSIONS.findIndex(([name]) => name === maxPermission) + 1);
}

export const providersOf = (capabilities) => [
  ...capabilities.providerCatalog,
  ...capabilities.gatewayProviders,
];

export function taskFields(me, capabilities, task = {}) {
  const providers = providersOf(capabilities);
  const options = providers.map(({ providerId, label, enabled }) => [
    providerId,
    enabled ? label : `${label} (unavailable)`,
    !enabled && providerId !== task.provider,
  ]);
  const models = h("datalist", { id: "models" });
  const provider = select("provider", [["", "Choose for me"], ...options], {
    value: task.provider,
    onchange: suggestModels,
  });
  const workspaces = Object.entries(me.workspaces).map(([name, path]) =>
    h("option", { value: path }, name),
  );

  function suggestModels() {
    const chosen = providers.find(({ providerId }) => providerId === provider.value);
    fill(
      models,
      chosen?.models.map((model) => h("option", { value: model })),
    );
  }

  suggestModels();
  return h(
    "div.field-grid",
    field("Agent", provider),
    field(
      "Model",
      input("model", { value: task.model, list: "models", placeholder: "The agent’s default" }),
    ),
    field(
      "Directory",
      input("workingDirectory", {
        value: task.workingDirectory,
        list: "workspaces",
        placeholder: "A private scratch directory",
      }),
    ),
    field(
      "Permission",
      select("permission", [["", "The directory’s default"], ...permissionsUpTo(me)], {
        value: task.permission,
      }),
    ),
    models,
    h("datalist", { id: "workspaces" }, workspaces),
  );
}

/** Turn params from those fields. An empty one is left to the bridge. */
export function taskOf({ taskPrompt, provider, model, workingDirectory, permission }) {
  const chosen = Object.entries({ provider, model, workingDirectory, permission });
  return {
    taskPrompt,
    ...Object.fromEntries(chosen.map(([name, value]) => [name, value.trim() || undefined])),
  };
}
