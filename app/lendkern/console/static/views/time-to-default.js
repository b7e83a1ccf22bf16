// A timed model's curves of default: an applicant's, and a report's against what was observed.

import { plot } from "../charts/plot.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { card, columns, figures, notice } from "../lib/layout.js";
import { number, picker, records, text } from "../lib/table.js";

const AGE_AXIS = { title: "Months since the loan was granted" };
const RATE_AXIS = { title: "Defaulted by then", format: format.axisPercent, include: [0] };

/** A curve gives the ends of months 1, 2, ... Point `n` of the result is month `n`. */
const monthlyPoints = (curve, name) => [
  { x: 0, y: 0 },
  ...curve.map((y, index) => ({
    x: index + 1,
    y,
    tip: name && `${name} by month ${index + 1}: ${format.probability(y)}`,
  })),
];

/** A predicted curve as series: solid, and dashed from the month `extrapolatedFrom` on. */
function predictedSeries(curve, extrapolatedFrom, tone, name) {
  const points = monthlyPoints(curve, name);
  if (!extrapolatedFrom || extrapolatedFrom > curve.length) {
    return [{ name, mark: "line", tone, points }];
  }
  return [
    { name, mark: "line", tone, points: points.slice(0, extrapolatedFrom) },
    {
      name: name && `Extrapolated from month ${extrapolatedFrom}`,
      mark: "guide",
      tone,
      points: points.slice(extrapolatedFrom - 1),
    },
  ];
}

export const applicantCurve = ({ pd_curve: curve }) =>
  curve?.length > 0 &&
  card(
    {
      title: "Probability of default by month",
      note: "The report says from which month a term's curve is extrapolated.",
    },
    plot({
      label: "Probability of default by month",
      x: AGE_AXIS,
      y: RATE_AXIS,
      series: predictedSeries(curve, null, "blue", "Predicted"),
      height: 220,
    }),
  );

export function timeToDefault({ time_to_default: timed, defaults, policy }) {
  if (!timed) return null;
  const { supported_months: supported } = timed;
  return [
    supported &&
      notice(
        "info",
        `The book is too young for a lifetime figure, so the curves end at month ${supported}.`,
      ),
    figures(
      ["Defaulted so far", format.count(defaults)],
      ["Repaid", format.count(timed.repaid)],
      ["Still running", format.count(timed.running)],
    ),
    card(
      {
        title: "Time to default",
        note: "On held-out loans, weighted for censoring: a running loan counts for as long as it was seen.",
      },
      timed.horizons.length
        ? measuresByAge(timed.horizons)
        : h("p", {}, "Too few held-out loans are old enough to measure the model by age."),
    ),
    curvesBy("Term", timed.by_term),
    policy?.curves?.length ? curvesBy("Grade", policy.curves) : curvesBy("Risk", timed.by_risk),
    curvesBy("Vintage", timed.by_vintage),
  ];
}

const measuresByAge = (horizons) =>
  records(
    "Measures by age",
    [
      text("Default within", ({ months }) => format.counted(months, "month")),
      text("Held out", (row) => (row.out_of_time ? "Out of time" : "Across all dates")),
      number("Loans that old", ({ loans }) => format.count(loans)),
      number("Defaults", ({ defaults }) => format.count(defaults)),
      number("AUC", ({ auc }) => format.ratio(auc)),
      number("Brier score", ({ brier }) => format.ratio(brier)),
      number("Predicted", ({ predicted }) => format.percent(predicted)),
      number("Observed", ({ observed }) => format.percent(observed)),
    ],
    horizons,
  );

function curvesBy(grouping, groups) {
  if (!groups.length) return null;
  const title = `Curves by ${grouping.toLowerCase()}`;
  const chart = h("div");
  const pick = picker((group) => fill(chart, curveChart(title, group, groups)));
  const list = records(
    title,
    [
      text(grouping, (group) => [
        pick.button(group, group.label),
        h("p.hint.whole", {}, format.counted(group.loans, "loan")),
      ]),
      number("Month", ({ observed }) => format.count(observed.length)),
      number("Predicted", ({ predicted, observed }) =>
        format.percent(predicted[observed.length - 1]),
      ),
      number("Observed", ({ observed }) => format.percent(observed.at(-1))),
      number("Extrapolated from month", (group) => format.count(group.extrapolated_from)),
    ],
    groups,
  );
  pick.show(groups.reduce((most, group) => (group.defaults > most.defaults ? group : most)));
  const note =
    "On held-out loans. The table gives each group's last observed month. Choose a row to draw it.";
  return card({ title, note }, columns(chart, list));
}

function curveChart(label, chosen, groups) {
  const series = (group, tone, name) =>
    predictedSeries(group.predicted, group.extrapolated_from, tone, name);
  const others = groups
    .filter((group) => group !== chosen)
    .flatMap((group) => series(group, "pale"));
  return plot({
    label: `${label}: ${chosen.label}`,
    x: AGE_AXIS,
    y: RATE_AXIS,
    series: [
      ...others.map((other, index) => ({ ...other, name: index === 0 && "The others" })),
      ...series(chosen, "blue", "Predicted"),
      {
        name: "Observed",
        mark: "cloud",
        tone: "orange",
        points: monthlyPoints(chosen.observed, "Observed").slice(1),
      },
    ],
  });
}
