// The referrals that wait for a person, as a queue that several people work at once.

import { can, get, post, tabId } from "../lib/api.js";
import { draft } from "../lib/drafts.js";
import * as format from "../lib/format.js";
import { button } from "../lib/forms.js";
import { card, link } from "../lib/layout.js";
import { go, OPEN_REFERRALS, to } from "../lib/links.js";
import { empty, toast } from "../lib/states.js";
import { number } from "../lib/table.js";
import { decisionList, exportButton, modelSelect } from "./decisions.js";

/** "Next referral" keeps to the queue that was last looked at. */
const lastQueue = () => draft("referrals");

const WAITING = number("Waiting", (row) => format.age(row.decided_at));

export async function referralsView({ query: { model } }) {
  lastQueue().keep({ model });
  const query = { ...OPEN_REFERRALS, model };
  const onchange = ({ target }) => go(to.referrals({ model: target.value }));
  const [choice, total, list] = await Promise.all([
    modelSelect(model, { "aria-label": "Model", onchange }),
    countOpen(model),
    decisionList(query, "Show more", WAITING),
  ]);
  const note = `${format.counted(total, "open referral")}, oldest first. Trials and erased customers are left out.`;
  const actions = [choice, exportButton(() => query), list && can("score") && nextReferral()];
  return card({ title: "Waiting for a person", note, actions }, list ?? (await noneOpen(model)));
}

const countOpen = async (model) =>
  (await get("decisions", { ...OPEN_REFERRALS, model, count: true, limit: 1 })).total;

async function noneOpen(model) {
  const others = model && (await countOpen());
  if (!others) return empty("No open referrals", "Applications that a model refers wait here.");
  return empty(
    `No open referrals for ${model}`,
    `Other models have ${format.counted(others, "open referral")}.`,
    link(to.referrals(), "Show all models"),
  );
}

/** The service sets a case aside for this tab, so that no colleague is handed the same. */
export const claim = (which) => post("referrals/claim", { reviewer: tabId(), ...which });

export function nextReferral() {
  async function open() {
    const model = lastQueue().start.model || undefined;
    const { decision_id: id, held_by_others: held } = await claim({ model });
    if (!id && held) toast("Colleagues opened all of these in the last 15 minutes.");
    go(id ? to.decision(id) : to.referrals({ model }));
  }
  return button("Next referral", open, { kind: "primary", scope: "score" });
}
