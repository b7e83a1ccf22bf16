// Cumulative default curves by vintage, against what the model expected.

import { plot } from "../charts/plot.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { card, warnings } from "../lib/layout.js";
import { empty } from "../lib/states.js";
import { number, picker, records, text } from "../lib/table.js";

const rate = ({ default_rate: defaultRate, interval }) =>
  `${format.percent(defaultRate)} (${interval.map((end) => format.percent(end)).join(" to ")})`;
const reached = ({ at_window: point, curve }) => point ?? curve.at(-1);

export function defaultCurves(monitoring) {
  const { vintages, horizon, window_months: months, vintage_warnings: notices } = monitoring;
  if (!vintages.length) return null;
  const isTimed = horizon.basis !== "as_labelled";
  const chart = h("div");
  const pick = picker((vintage) => fill(chart, curves(vintage, vintages, months, isTimed)));
  const list = records(
    "Vintages",
    [
      text("Vintage", (vintage) =>
        vintage.curve.length ? pick.button(vintage, vintage.month) : vintage.month,
      ),
      number("Dated", ({ loans }) => format.count(loans)),
      number("Undated", ({ undated }) => format.count(undated)),
      vintages.some(({ misdated }) => misdated) &&
        number("Dated too early", ({ misdated }) => format.count(misdated)),
      number("Approved, no outcome", (vintage) => format.count(vintage.without_outcome)),
      number("At month", (vintage) => format.count(reached(vintage)?.months)),
      number("Defaulted (95%)", (vintage) =>
        reached(vintage) ? rate(reached(vintage)) : format.MISSING,
      ),
      isTimed && number("Expected by then", (row) => format.percent(reached(row)?.expected)),
      number(months ? `Expected at ${months}` : "Expected in the end", ({ expected }) =>
        format.percent(expected),
      ),
    ].filter(Boolean),
    vintages.toReversed(),
  );
  const drawn = vintages.filter(({ curve }) => curve.length);
  const need = "It needs good loans with a date, a month or more after their decision.";
  if (drawn.length) pick.show(drawn.findLast((vintage) => vintage.at_window) ?? drawn[0]);
  else fill(chart, empty("No curve yet", need));
  const note =
    "By the month of the decision. A loan counts for as long as it was seen, and only if its " +
    `outcome has a date.${months || isTimed ? "" : " This version does not say by what age it expects its defaults."}`;
  return card({ title: "Defaults by vintage", note }, warnings(notices), chart, list);
}

function curves(chosen, vintages, months, isTimed) {
  const last = Math.max(months ?? 0, ...vintages.map(({ curve }) => curve.length));
  const trace = ({ curve }, height, tip) => [
    { x: 0, y: 0 },
    ...curve.map((point) => ({ x: point.months, y: height(point), tip: tip?.(point) })),
  ];
  const middle = (point) => point.default_rate;
  const tip = (point) =>
    `${chosen.month}, month ${point.months}: ${rate(point)}; ` +
    `${format.counted(point.observed, "loan")} still seen`;
  const others = vintages.filter((vintage) => vintage !== chosen && vintage.curve.length);
  const level = (x) => ({ x, y: chosen.expected });
  const expected = months ? `Expected at month ${months}` : "Expected in the end";
  const atHorizon = [
    { name: expected, mark: "guide", tone: "orange", points: [0, months ?? last].map(level) },
    { mark: "pin", tone: "orange", points: months ? [level(months)] : [] },
  ];
  const byAge = trace(chosen, (point) => point.expected).filter(({ y }) => y !== null);
  const atEachAge = { name: "Expected", mark: "line", tone: "orange", points: byAge };
  return plot({
    label: "Cumulative defaults by vintage",
    x: { title: "Months since the decision", labels: [...Array(last + 1).keys()].map(String) },
    y: { title: "Defaulted so far", format: format.axisPercent, include: [0] },
    series: [
      ...others.map((vintage, index) => ({
        name: index === 0 && "Other vintages",
        mark: "line",
        tone: "grey",
        points: trace(vintage, middle),
      })),
      { name: chosen.month, mark: "dotted", tone: "blue", points: trace(chosen, middle, tip) },
      ...[0, 1].map((end) => ({
        name: end === 0 && "Its 95% interval",
        mark: "guide",
        tone: "blue",
        points: trace(chosen, ({ interval }) => interval[end]).slice(1),
      })),
      ...(isTimed ? [atEachAge].filter(() => byAge.length > 1) : atHorizon),
    ],
  });
}
