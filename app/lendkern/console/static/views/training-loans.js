// A validation report's loans: their outcomes, their vintages, and how they were split.

import { plot } from "../charts/plot.js";
import * as format from "../lib/format.js";
import { isTimed } from "../lib/horizon.js";
import { card, columns } from "../lib/layout.js";
import { number, records, text } from "../lib/table.js";
import { outcomeTable } from "./outcome-mapping.js";

/** Versions from earlier releases have none of these. */
export function loans({ outcomes, vintages, rows_used: used, horizon }) {
  const timed = isTimed(horizon);
  return [
    outcomes.length + vintages.length > 0 &&
      columns(
        outcomes.length > 0 &&
          card({ title: "Outcomes", note: "In the training file." }, outcomeTable(outcomes, timed)),
        vintages.length > 0 &&
          card(
            {
              title: "Vintages",
              note: "Defaults so far. Young loans have had less time to default.",
            },
            byVintage(vintages),
          ),
      ),
    used.length > 0 &&
      card(
        { title: "Which rows fitted what" },
        records(
          "Which rows fitted what",
          [
            text("Part", ({ part }) => format.words(part)),
            number("Loans", ({ rows }) => format.count(rows)),
            number(timed ? "Estimated default rate" : "Default rate", (use) =>
              format.percent(use.default_rate),
            ),
            number("From", (use) => use.first_date ?? format.MISSING),
            number("To", (use) => use.last_date ?? format.MISSING),
            text("How", ({ description }) => description),
          ],
          used,
        ),
      ),
  ];
}

/** Every year, quarter or month from `first` to `last`, so that a gap in the book shows as one. */
function periodsThrough(first, last) {
  const inYear = first.includes("Q")
    ? [1, 2, 3, 4].map((quarter) => `-Q${quarter}`)
    : Array.from({ length: 12 }, (_, month) => `-${`${month + 1}`.padStart(2, "0")}`);
  const all = [];
  for (let year = parseInt(first, 10); year <= parseInt(last, 10); year++) {
    all.push(...(first.includes("-") ? inYear : [""]).map((part) => year + part));
  }
  return all.filter((period) => period >= first && period <= last);
}

function byVintage(vintages) {
  const labels = periodsThrough(vintages[0].period, vintages.at(-1).period);
  const points = vintages.map(({ period, rows, default_rate: y }) => ({
    x: labels.indexOf(period),
    y,
    tip: `${period}: ${format.percent(y)} of ${format.counted(rows, "loan")} defaulted so far`,
  }));
  return plot({
    label: "Default rate by vintage",
    x: { title: "Vintage", labels },
    y: { title: "Defaulted so far", format: format.axisPercent, include: [0] },
    series: [{ mark: "dotted", tone: "blue", points }],
  });
}
