// A version's horizon in words: the period over which its `pd` is a probability of default.

import { counted } from "./format.js";

export const isTimed = ({ basis }) => basis !== "as_labelled";

/** Completes "the probability of default …". */
export function period({ basis, months }) {
  if (basis === "window") return `within ${counted(months, "month")}`;
  return basis === "term" ? "over the loan's whole life" : "as the outcome column defines it";
}

export const pdMeaning = (horizon) => `PD is the probability of default ${period(horizon)}.`;

/** Undefined for a version that `model` does not list. */
export const horizonOf = (model, number) =>
  model?.versions.find(({ version }) => version === number)?.horizon;

const ROLES = ["champion", "challenger"];

/** What a policy's cut-offs apply to: the champion's `pd`, and a challenger's too. */
export function cutoffMeaning(model) {
  const [champion, challenger] = ROLES.map((role) => horizonOf(model, model.aliases[role]));
  if (!champion) return pdMeaning(model.versions.at(-1).horizon);
  if (!challenger || period(challenger) === period(champion)) return pdMeaning(champion);
  return `${pdMeaning(champion)} The challenger's is that of default ${period(challenger)}.`;
}
