// Loss, interest and profit: a report's on held-out loans, and monitoring's since go-live.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { card, figures } from "../lib/layout.js";
import { number, table, text } from "../lib/table.js";

const ASSUMED =
  "Every loan is taken to be an instalment loan with level monthly payments, whose risk does not " +
  "change with its price. Early repayment is allowed for, and no sum is discounted.";

const sum = (title, name) => number(title, (row) => format.count(row[name]));

function soFar({ total, by_vintage: vintages, by_grade: grades }, gradeTitle, hasRates) {
  const by = (title, rows) =>
    rows.length > 0 &&
    table(
      `Losses by ${title.toLowerCase()}`,
      [
        text(title, ({ label }) => label),
        sum("Loans", "loans"),
        sum("Lent", "amount"),
        sum("Predicted loss", "predicted_loss"),
        sum("Realised loss", "realised_loss"),
        ...(hasRates
          ? [
              sum("Predicted interest", "predicted_interest"),
              sum("Realised interest", "realised_interest"),
            ]
          : []),
      ],
      [...rows, total],
    );
  const unknown = total.defaults_without_loss;
  return [
    by("Vintage", vintages),
    by(gradeTitle, grades),
    h(
      "p.hint",
      {},
      "Predicted and realised sums run to each loan's present age.",
      hasRates && " Realised interest is the schedule's, for the months in which a loan paid.",
      unknown > 0 &&
        ` The loss given default stands in for ${format.counted(unknown, "default")} with no recorded loss.`,
    ),
  ];
}

const profitAtCutoffs = (cutoffs) => [
  h("h3", {}, "Profit at each cut-off"),
  h(
    "p.hint",
    {},
    "Expected over the loans' lives at their own rates, by PD alone. Profit is interest less " +
      "loss, and less the funding and cost of a policy that has pricing.",
  ),
  table(
    "Profit at each cut-off",
    [
      text("Approve below", ({ pd }) => format.probability(pd)),
      number("Approved", (row) => format.percent(row.approval_rate)),
      sum("Lent", "amount"),
      sum("Interest", "expected_interest"),
      sum("Loss", "expected_loss"),
      sum("Profit", "expected_profit"),
      number("Of the sum lent", (row) => format.percent(row.expected_profit / (row.amount || 1))),
    ],
    cutoffs,
  ),
];

export function lossAndProfit({ money, policy, validation }) {
  if (!money) return null;
  const { total, defaults, recovery_months: months } = money;
  const source = defaults === null ? "As given" : `From ${format.counted(defaults, "default")}`;
  const loans = validation ? "loans held out across all dates" : "the training loans";
  return card(
    { title: "Loss and profit", note: `On ${loans}. ${ASSUMED}` },
    figures(
      ["Loss given default", format.percent(money.lgd), source],
      ["Predicted loss", format.count(total.predicted_loss), "So far"],
      ["Realised loss", format.count(total.realised_loss), "So far"],
    ),
    months > 0 &&
      h(
        "p",
        {},
        `The loss given default leaves out the last ${format.counted(months, "month")}, whose ` +
          `recoveries are incomplete. Those defaults have lost ${format.percent(money.recent_lgd)}.`,
      ),
    soFar(money, policy?.curves ? "Grade" : "Fifth of PD", money.has_rates),
    money.has_rates && profitAtCutoffs(money.cutoffs),
  );
}

export function liveLosses({ losses }) {
  if (!losses) return null;
  const note =
    "Reported loans, at the amount that they asked for and the rate that they were offered.";
  return card({ title: "Losses", note }, soFar(losses, "Grade", false));
}
