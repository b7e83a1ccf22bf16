// Tables of risk grades and knock-out rules, for live decisions and for training loans.

import * as format from "../lib/format.js";
import { card, columns, figures, stack } from "../lib/layout.js";
import { number, table, text } from "../lib/table.js";
import { JEFFREYS_COLUMNS } from "./calibration.js";

const percent = (title, key) => number(title, (row) => format.percent(row[key]));
const count = (title, key) => number(title, (row) => format.count(row[key]));
const GRADE = text("Grade", ({ name }) => name);
const RULE = text("Rule", ({ code }) => code);
const RATES = [percent("Predicted", "predicted"), percent("Actual", "actual")];

/** `arrange` puts their cards side by side, or one above the other. */
function tables(arrange, ...sections) {
  const filled = sections.filter(({ rows }) => rows.length);
  const cards = filled.map((section) =>
    card(section, table(section.title, section.columns, section.rows)),
  );
  return cards.length > 0 && arrange(cards);
}

export const liveStrategy = ({ grades, rules }) =>
  tables(
    columns,
    {
      title: "Grades",
      note: "Default rates of the decisions that have an outcome.",
      columns: [GRADE, count("Decisions", "decisions"), count("Outcomes", "outcomes"), ...RATES],
      rows: grades,
    },
    {
      title: "Rules",
      note: "Among the decisions under a policy that had the rule.",
      columns: [RULE, count("Fired", "fired"), percent("Rate", "rate")],
      rows: rules,
    },
  );

export function verdictsOnTrainingLoans({
  version,
  verdicts,
  not_applied: left,
  in_sample: inSample,
}) {
  if (!verdicts) return null;
  const loans = `${format.count(verdicts.rows)} ${inSample ? "training" : "held-out"} loans`;
  const without = left.length ? ` Left out, for want of their fields: ${left.join(", ")}.` : "";
  return card(
    { title: `Under policy ${version}`, note: `What it decides on the ${loans}.${without}` },
    figures(
      ["Approved", format.percent(verdicts.approval_rate)],
      ["Referred", format.percent(verdicts.referral_rate)],
      ["Declined", format.percent(verdicts.decline_rate)],
      ["Default rate of the approved", format.percent(verdicts.approved_default_rate)],
    ),
  );
}

export const strategyOnTrainingLoans = ({ version, grades, rules, in_sample: inSample }) =>
  tables(
    stack,
    {
      title: "Grades",
      note: `Policy ${version}'s, on ${inSample ? "the training" : "held-out"} loans, with Jeffreys' test.`,
      columns: [GRADE, percent("Loans", "share"), ...RATES, ...JEFFREYS_COLUMNS],
      rows: grades,
    },
    {
      title: "Rules",
      note: `Policy ${version}'s, on the training loans. A dash: the book lacks what a rule reads.`,
      columns: [RULE, percent("Fires", "fired"), percent("Default rate there", "default_rate")],
      rows: rules,
    },
  );
