// Browser notifications for approvals, for those who ask for them.

import { go } from "../lib/dom.js";
import { wantsNotifications } from "../lib/preferences.js";
import { spelledOut } from "../lib/visible.js";
import { toast } from "../widgets/actions.js";
import { checkbox } from "../widgets/fields.js";

const BODY_CHARACTERS = 200;

const isOn = () =>
  Boolean(wantsNotifications.get()) && window.Notification?.permission === "granted";

export function notifyOfApprovals(inbox) {
  inbox.addEventListener("arrived", ({ detail: { approvalId, requester, title } }) => {
    if (!isOn() || document.hasFocus()) return;
    // With a tag, several open tabs make one notification.
    const options = { body: spelledOut(title.slice(0, BODY_CHARACTERS)), tag: approvalId };
    const notification = new Notification(`${requester} needs an approval`, options);
    notification.onclick = () => {
      window.focus();
      go("approvals", approvalId);
      notification.close();
    };
  });
}

export function notificationSwitch() {
  async function onchange({ target }) {
    wantsNotifications.set(target.checked);
    if (!target.checked) return;
    await window.Notification?.requestPermission();
    target.checked = isOn();
    if (!target.checked)
      toast("This browser does not allow notifications from this page.", "problem");
  }
  return checkbox("Notify me", { checked: isOn(), onchange });
}
