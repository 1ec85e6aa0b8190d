// A user's role and limits: as fields, and in words.

import { capital, compact } from "../lib/format.js";
import { field, input, select } from "./fields.js";
import { PERMISSIONS } from "./task-fields.js";

const ROLES = [
  ["runner", "Runner: runs turns, decides nothing"],
  ["member", "Member: decides for themselves"],
  ["approver", "Approver: decides for runners too"],
  ["admin", "Admin: also manages users"],
];

export function userFields({ role = "member", maxPermission, dailyTokens } = {}) {
  const permission = select("maxPermission", [["", "The role’s default"], ...PERMISSIONS], {
    value: maxPermission,
  });
  // A demotion should not keep the old role's reach unless that is chosen again.
  const onchange = () => permission.value === "full" && (permission.value = "");
  return [
    field("Role", select("role", ROLES, { value: role, onchange })),
    field("Loosest permission", permission),
    field(
      "Tokens a day",
      input("dailyTokens", { type: "number", min: 0, value: dailyTokens, placeholder: "No limit" }),
    ),
  ];
}

export function limitsOf({ role, maxPermission, dailyTokens }) {
  return {
    role,
    maxPermission: maxPermission || null,
    dailyTokens: dailyTokens ? Number(dailyTokens) : null,
  };
}

const tokensToday = ({ tokensToday: used, dailyTokens }) =>
  `${compact(used)}${dailyTokens == null ? "" : ` of ${compact(dailyTokens)}`}`;

export const userFacts = (user) => [
  ["Role", capital(user.role)],
  ["Loosest permission", Object.fromEntries(PERMISSIONS)[user.maxPermission]],
  ["Tokens today", tokensToday(user)],
  ["Workspaces", Object.keys(user.workspaces).join(", ")],
];

export const userDetails = (user) => [capital(user.role), `${tokensToday(user)} tokens today`];
