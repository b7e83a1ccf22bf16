// The live comparison of the champion with its challenger and its shadow.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { badge, card, columns, link, stack, warnings } from "../lib/layout.js";
import { to } from "../lib/links.js";
import { empty } from "../lib/states.js";
import { number, records, table, text } from "../lib/table.js";

const VERDICTS = ["approve", "refer", "decline"];

const MEASURES = [
  ["Version", ({ version }) => version],
  ["Decisions given", ({ served }) => format.count(served.decisions)],
  ["Approval rate", (side) => format.percent(side.approval_rate)],
  ["Default rate of the approved", ({ approved }) => format.percent(approved.default_rate)],
  ["Outcomes compared", ({ performance }) => format.count(performance.outcomes)],
  ["Predicted default rate", ({ performance }) => format.percent(performance.predicted)],
  ["Actual default rate", ({ performance }) => format.percent(performance.actual)],
  ["Live AUC", ({ performance }) => format.ratio(performance.auc)],
  ["Brier score", ({ performance }) => format.ratio(performance.brier)],
];

export function candidates({ model, rivals }) {
  if (rivals.length) return rivals.map(comparisonCard);
  return card(
    { title: "Champion against challenger" },
    empty(
      "No challenger or shadow",
      "Start one to compare a version with the champion on real applicants.",
      link(to.model(model), "Versions"),
    ),
  );
}

function comparisonCard({
  alias,
  compared,
  pending,
  unreadable,
  agreement,
  champion,
  rival,
  pairs,
  swaps,
  predicted_event: event,
  warnings: notices,
}) {
  const title = `Champion against ${alias}`;
  const name = format.words(alias);
  const note = [
    compared
      ? `They agree on ${format.percent(agreement)} of ${format.counted(compared, "applicant")}.`
      : "",
    pending ? `${format.count(pending)} more are still to be compared.` : "",
    unreadable ? `${format.count(unreadable)} could be read by only one of them.` : "",
    compared ? `Predicted rates are of ${event}.` : "",
  ]
    .join(" ")
    .trim();
  if (!compared) {
    return card(
      { title, note },
      empty("Nothing compared yet", "The comparison starts with the next real application."),
    );
  }
  return card(
    { title, note },
    warnings(notices),
    columns(
      table(
        title,
        [
          text("Measure", ([label]) => label),
          number("Champion", ([, of]) => of(champion)),
          number(name, ([, of]) => of(rival)),
        ],
        MEASURES,
      ),
      crossTable(name, pairs),
    ),
    swaps.length > 0 &&
      stack(
        h("h3", {}, "Latest approved by one and declined by the other"),
        swapTable(name, swaps),
      ),
  );
}

function crossTable(name, pairs) {
  function cell(ours, theirs) {
    const pair = pairs.find(({ champion, rival }) => champion === ours && rival === theirs);
    const defaults = pair.outcomes
      ? `${format.percent(pair.default_rate)} defaulted`
      : "No outcomes";
    return [format.count(pair.decisions), h("p.hint", {}, defaults)];
  }
  return table(
    "Applicants by both verdicts",
    [
      text("Champion", (ours) => badge(ours)),
      ...VERDICTS.map((theirs) => number(`${name} ${theirs}s`, (ours) => cell(ours, theirs))),
    ],
    VERDICTS,
  );
}

function swapTable(name, swaps) {
  const said = (side) => (swap) =>
    h("span.whole", {}, badge(swap[`${side}_decision`]), format.probability(swap[`${side}_pd`]));
  return records(
    "Swaps",
    [
      text("Decision", ({ decision_id: id }) => link(to.decision(id), h("code.whole", {}, id))),
      text("Champion", said("champion")),
      text(name, said("rival")),
      text("Decided by", (swap) => (swap.served_by === "rival" ? name : "Champion")),
      text("Outcome", ({ bad }) => format.outcome(bad)),
    ],
    swaps,
  );
}
