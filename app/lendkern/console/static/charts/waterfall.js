import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { graphic, number, table, text, unseen } from "../lib/table.js";
import { barScale } from "./bars.js";

/** From the base score to a decision's score, the largest step first. */
export function waterfall({ base_score: base, contributions, score }) {
  let total = base;
  const steps = Object.entries(contributions)
    .sort(([, a], [, b]) => Math.abs(b) - Math.abs(a))
    .map(([name, points]) => ({ name, points, from: total, to: (total += points) }));
  const bar = barScale(
    steps.map((step) => step.to),
    base,
  );
  const rows = [
    [h("strong", {}, "Base score"), bar(base, base), h("strong", {}, format.score(base))],
    ...steps.map(({ name, points, from, to }) => [name, bar(from, to), format.signed(points)]),
    [h("strong", {}, "Score"), bar(base, score, "navy"), h("strong", {}, format.score(score))],
  ];
  return h(
    "div.waterfall",
    {},
    table(
      "Points",
      [
        text("Column", (row) => row[0]),
        graphic(unseen("Step"), (row) => row[1]),
        number("Points", (row) => row[2]),
      ],
      rows,
    ),
  );
}
