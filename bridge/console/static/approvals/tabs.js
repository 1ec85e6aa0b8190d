// The switch between the inbox and what has been settled.

import { tabs } from "../widgets/page.js";

export const approvalTabs = (current) =>
  tabs("Approvals", current, ["#/approvals", "Inbox"], ["#/approval-history", "History"]);
