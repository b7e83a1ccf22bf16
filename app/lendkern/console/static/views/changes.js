// The second approver: the changes that wait, those that have ended, and the setting itself.

import { get, path, post, put } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { button, confirm, field } from "../lib/forms.js";
import { badge, card, link, notice } from "../lib/layout.js";
import { refresh, to } from "../lib/links.js";
import { paged } from "../lib/paging.js";
import { empty, toast } from "../lib/states.js";
import { number, records, text } from "../lib/table.js";
import { isPending, write } from "../lib/writes.js";

const PAGE = 20;
const TITLES = {
  champion: "New champion",
  challenger: "Challenger",
  policy: "Policy",
  wording: "Reason wording",
  archive: "Archiving",
  admin_key: "New admin key",
  way_in: "Settings that admit admins",
  turn_off: "Turning the second approver off",
};
const SHARES = ["approve_below", "decline_from", "below", "share"];

const title = ({ kind, model }) => TITLES[kind] + (model ? ` of ${model}` : "");
const proposer = (change) => change.proposed_by ?? change.key_name;

export async function changesView() {
  const [setting, { changes: waiting }, earlier] = await Promise.all([
    get("second-approver"),
    get("changes", { status: "pending", limit: PAGE + 1 }),
    paged({ load, draw, noun: "change", more: "Show older" }),
  ]);
  return [
    waiting.slice(0, PAGE).map(waitingCard),
    waiting.length > PAGE && notice("info", "More changes wait. Decide these to see them."),
    setting.enabled && !waiting.length && card({}, empty("No change waits", "")),
    settingCard(setting),
    earlier && card({ title: "All changes" }, earlier),
  ];
}

/** Nothing is rounded: an approver signs for these very figures. */
function exactly(value, name) {
  if (value === null || typeof value !== "object" || Array.isArray(value)) {
    const isShare = SHARES.includes(name) && typeof value === "number";
    return isShare ? `${format.plain(value * 100)}%` : format.value(value);
  }
  const line = ([own, inner]) =>
    h("div.exact", {}, `${own.replaceAll("_", " ")}: `, exactly(inner, own));
  return Object.entries(value).map(line);
}

function differences(change) {
  if (!change.differences.length) return h("p", {}, "It leaves everything as it is.");
  const part = (own) => (own.part === "aliases" ? format.words(own.name) : format.words(own.part));
  return records(
    `What changes: ${title(change)}`,
    [
      text("Part", (own) => [part(own), own.part !== "aliases" && own.name && `: ${own.name}`]),
      text("Before", (own) => exactly(own.before, own.part)),
      text("After", (own) => exactly(own.after, own.part)),
    ],
    change.differences,
  );
}

function waitingCard(change) {
  const versions = change.differences.filter(({ part, after }) => part === "aliases" && after);
  const note = change.proposed_by
    ? `Proposed by ${change.proposed_by}, ${format.moment(change.proposed_at)}.`
    : `From ${change.key_name}, ${format.moment(change.proposed_at)}. It needs two admins.`;
  return card(
    { title: title(change), note },
    differences(change),
    h(
      "div.actions",
      {},
      button("Approve", () => askToApprove(change), { scope: "admin", kind: "primary" }),
      button("Reject", () => askToReject(change), { scope: "admin" }),
      versions.map(({ after: { version } }) =>
        link(to.report(change.model, version), `The report of version ${version}`),
      ),
    ),
  );
}

function askToApprove(change) {
  async function action() {
    const reply = await post(path`changes/${change.id}/approve`);
    toast(isPending(reply) ? "It now waits for a second admin." : "The change is in force.");
    refresh();
  }
  const effect = change.proposed_by
    ? "It takes effect at once, and is recorded with your name."
    : "You become its proposer, and it waits for a second admin.";
  confirm({ title: `Approve: ${title(change)}`, submit: "Approve", action }, h("p", {}, effect));
}

function askToReject(change) {
  const reason = h("textarea", { maxlength: 1000, rows: 2 });
  const send = () =>
    post(path`changes/${change.id}/reject`, { reason: reason.value.trim() || undefined });
  const action = () => write(send, { done: () => "The change is rejected." });
  confirm(
    { title: `Reject: ${title(change)}`, submit: "Reject", action },
    field("Reason", reason, "Optional. It is kept with the change."),
  );
}

function settingCard({ enabled, since, admins }) {
  const label = enabled ? "Turn off" : "Turn on";
  const send = () => put("second-approver", { enabled: !enabled });
  const action = () => write(send, { done: () => `The second approver is ${label.slice(5)}.` });
  const effect = enabled
    ? "This too waits for another admin's approval."
    : "Only two admins together can turn it off again.";
  const ask = () =>
    confirm({ title: `${label} the second approver`, submit: label, action }, h("p", {}, effect));
  return card(
    {
      title: "Second approver",
      note: enabled ? `On since ${format.moment(since)}.` : "Off: one admin can change anything.",
      actions: button(label, ask, { scope: "admin" }),
    },
    h(
      "p",
      {},
      "While it is on, promotions, challengers, policies, wording, archiving and new admins wait " +
        `for another person. Admin keys are held by: ${admins.join(", ") || "nobody"}.`,
    ),
  );
}

async function load(before) {
  const { changes } = await get("changes", { before, limit: PAGE + 1 });
  return { rows: changes.slice(0, PAGE), next: changes[PAGE] ? changes[PAGE - 1].id : null };
}

const draw = (changes) =>
  records(
    "All changes",
    [
      text("Change", (own) => h("details", {}, h("summary", {}, title(own)), differences(own))),
      text("Status", (own) => [badge(own.status), own.reason && h("p.hint", {}, own.reason)]),
      text("Proposed by", proposer),
      text("Decided by", (own) => format.value(own.decided_by)),
      number("Time", (own) => format.moment(own.decided_at ?? own.proposed_at)),
    ],
    changes,
  );
