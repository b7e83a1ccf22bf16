// The ROC curve of a validation report.

import { axisPercent, percent } from "../lib/format.js";
import { diagonal, plot } from "./plot.js";

/** Each curve is `{name, tone, roc}`, with `roc` as a report holds it. */
export function rocChart(curves, height) {
  const series = curves.map(({ name, tone, roc }) => ({
    name,
    tone,
    mark: "line",
    points: roc.map(({ goods_declined: x, bads_declined: y }) => ({
      x,
      y,
      tip: `${name}: declines ${percent(y)} of bad loans, ${percent(x)} of good`,
    })),
  }));
  return plot({
    label: "ROC curve",
    height,
    x: { title: "Good loans declined", format: axisPercent },
    y: { title: "Bad loans declined", format: axisPercent },
    series: [...series, diagonal(1, "Chance")],
  });
}
