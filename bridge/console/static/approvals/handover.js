// Letting someone else decide: a transfer of some approvals, or a standing delegation.

import { h } from "../lib/dom.js";
import { dateTime } from "../lib/time.js";
import { action, toast } from "../widgets/actions.js";
import { ask } from "../widgets/dialog.js";
import { field, input, select } from "../widgets/fields.js";
import { live } from "../widgets/live.js";
import { row, rows, section } from "../widgets/page.js";

async function colleagueField(bridge) {
  const { users } = await bridge.call("user.list");
  const fit = users.filter(
    ({ name, role, disabled }) => name !== bridge.me.name && role !== "runner" && !disabled,
  );
  if (!fit.length) throw new Error("There is nobody else who may decide. An admin can add users.");
  return field(
    "To",
    select(
      "toUser",
      fit.map(({ name, role }) => [name, `${name} (${role})`]),
    ),
  );
}

/** `transfer` gets `{toUser, comment}`. */
export async function askToTransfer(bridge, comment, transfer) {
  ask(
    {
      title: "Transfer",
      verb: "Transfer",
      submit: (values) => transfer({ ...values, comment: values.comment || undefined }),
    },
    h("p.muted", "From then on only they and their delegates can decide. The deadline stays."),
    await colleagueField(bridge),
    field("Comment", input("comment", { value: comment, placeholder: "Optional" })),
  );
}

export function delegationSection(app) {
  const { bridge } = app;

  async function delegate() {
    const submit = async ({ toUser, until }) => {
      await bridge.call("approval.delegate", {
        toUser,
        until: until ? new Date(until) : undefined,
      });
      toast(`${toUser} can now decide for you`);
      list.refresh();
    };
    ask(
      { title: "Delegate", verb: "Delegate", submit },
      h("p.muted", "They can decide your P2 approvals as well as you can, the pending ones too."),
      await colleagueField(bridge),
      field("Until", input("until", { type: "datetime-local" }), "If empty, until you revoke it."),
    );
  }

  function delegation({ fromUser, toUser, until }) {
    const given = fromUser === bridge.me.name;
    const revoke = () => bridge.call("approval.revoke", { toUser }).then(list.refresh);
    return row(
      {
        title: given ? `${toUser} decides for you` : `You decide for ${fromUser}`,
        details: [until ? `Until ${dateTime(until)}` : "Until revoked"],
      },
      given && action("Revoke", revoke, { style: ".small" }),
    );
  }

  const list = live(
    app,
    () => bridge.call("approval.delegations"),
    ({ delegations }) =>
      delegations.length
        ? rows(delegations.map(delegation))
        : h("p.muted", "Going away? Let a colleague decide your approvals meanwhile."),
  );
  return section("Delegation", list.element, action("Delegate…", delegate, { style: ".small" }));
}
