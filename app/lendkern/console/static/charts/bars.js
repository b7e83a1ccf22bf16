// Bars inside table cells: the table wraps long labels and gives screen readers the figures.

import { svg } from "../lib/dom.js";

/** A maker of bars `(from, to, tone)` on one scale that covers `values`, with a rule at `origin`. */
export function barScale(values, origin = 0) {
  const [low, high] = [Math.min(origin, ...values), Math.max(origin, ...values)];
  const share = (value) => (100 * (value - low)) / (high - low || 1);
  const rule = `${share(origin)}%`;
  return (from, to, tone = to < from ? "bad" : "good") =>
    svg(
      "svg",
      { class: `bar tone-${tone}`, "aria-hidden": "true" },
      svg("line", { x1: rule, x2: rule, y1: 0, y2: "100%" }),
      svg("rect", {
        x: `${share(Math.min(from, to))}%`,
        width: `${from === to ? 0 : Math.max(Math.abs(share(to) - share(from)), 0.5)}%`,
        y: "20%",
        height: "60%",
        rx: 2,
      }),
    );
}
