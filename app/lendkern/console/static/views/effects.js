// Each column's effect on the score.

import { barScale } from "../charts/bars.js";
import { plot } from "../charts/plot.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { card, columns } from "../lib/layout.js";
import { graphic, number, picker, table, text, unseen } from "../lib/table.js";

export function effects(scored) {
  if (!scored.length) return null;
  const detail = h("div.detail");
  const pick = picker((column) => fill(detail, effect(column)));
  const bar = barScale(scored.map(({ importance }) => importance));
  const list = table(
    "Columns",
    [
      text("Column", (column) => pick.button(column, column.name)),
      graphic(unseen("Importance"), ({ importance }) => bar(0, importance, "blue")),
      number("Points", ({ importance }) => format.score(importance)),
      number("AUC alone", ({ auc }) => format.ratio(auc)),
    ],
    scored,
  );
  pick.show(scored[0]);
  const note = "How far each moves a score, on average. Choose one to see its effect.";
  return columns(card({ title: "Columns", note }, list), detail);
}

function effect({ name, effect: ranges }) {
  const bar = barScale(ranges.map(({ points }) => points));
  const curve = ranges
    .filter(({ value }) => value !== null)
    .map(({ label, value, points }) => ({
      x: value,
      y: points,
      tip: `${label}: ${format.signed(points)} points`,
    }));
  return card(
    { title: `Effect of ${name}`, note: "More points mean less risk." },
    curve.length > 2 &&
      plot({
        label: `Points by ${name}`,
        height: 190,
        x: { title: "Value" },
        y: { title: "Points", include: [0] },
        series: [{ mark: "dotted", tone: "blue", points: curve }],
      }),
    table(
      `Effect of ${name}`,
      [
        text("Value", ({ label }) => label),
        graphic(unseen("Effect"), ({ points }) => bar(0, points)),
        number("Points", ({ points }) => format.signed(points)),
        number("Loans", ({ share }) => format.percent(share)),
        number("Defaults", (range) => format.percent(range.default_rate)),
      ],
      ranges,
    ),
  );
}
