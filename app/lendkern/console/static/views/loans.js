// The loans behind a report: their outcomes, their vintages, and which of them fitted what.

import { plot } from "../charts/plot.js";
import * as format from "../lib/format.js";
import { card, columns } from "../lib/layout.js";
import { number, records, text } from "../lib/table.js";
import { outcomeTable } from "./outcomes.js";

/** Versions from earlier releases have none of these. */
export function loans({ outcomes, vintages, rows_used: used }) {
  return [
    outcomes.length + vintages.length > 0 &&
      columns(
        outcomes.length > 0 &&
          card({ title: "Outcomes", note: "In the training file." }, outcomeTable(outcomes)),
        vintages.length > 0 &&
          card(
            { title: "Vintages", note: "Young loans have had less time to default." },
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
            number("Default rate", (use) => format.percent(use.default_rate)),
            number("From", (use) => use.first_date ?? format.MISSING),
            number("To", (use) => use.last_date ?? format.MISSING),
            text("How", ({ description }) => description),
          ],
          used,
        ),
      ),
  ];
}

function byVintage(vintages) {
  const points = vintages.map(({ period, rows, default_rate: y }, x) => ({
    x,
    y,
    tip: `${period}: ${format.percent(y)} of ${format.counted(rows, "loan")} defaulted`,
  }));
  return plot({
    label: "Default rate by vintage",
    x: { title: "Vintage", labels: vintages.map(({ period }) => period) },
    y: { title: "Default rate", format: format.axisPercent, include: [0] },
    series: [{ mark: "dotted", tone: "blue", points }],
  });
}
