// A report's groups under a policy, and the columns that stand in for them.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { badge, card, stack } from "../lib/layout.js";
import { number, table, text } from "../lib/table.js";

export function audits(report) {
  const { policy, fairness_threshold: threshold } = report;
  const byColumn = Object.entries(policy.groups ?? report.groups);
  if (!byColumn.length) {
    const note =
      "None. Give a column the kind “audit” in training to compare its groups without scoring it.";
    return card({ title: "Groups", note });
  }
  const under = policy.groups
    ? `Under policy ${policy.version}, which approves below ${format.probability(policy.approve_below)}`
    : "Under the default policy";
  const rows = policy.groups && policy.in_sample ? "training" : "held-out";
  const note = `${under}, on the ${rows} loans. A ratio below ${threshold} is marked. These figures do not establish compliance with any law.`;
  const ratio = ({ approval_ratio: own }) =>
    own !== null && own < threshold ? badge("warn", format.ratio(own)) : format.ratio(own);
  return card(
    { title: "Groups", note },
    byColumn.map(([column, groups]) =>
      stack(
        table(
          `Groups by ${column}`,
          [
            text(column, ({ label }) => label),
            number("Loans", (group) => format.count(group.rows)),
            number("Approved", (group) => format.percent(group.approval_rate)),
            number("Approval ratio", ratio),
            number("95% interval", interval),
            number("Default rate", (group) => format.percent(group.default_rate)),
            number("AUC", ({ auc }) => format.ratio(auc)),
          ],
          groups,
        ),
        Object.hasOwn(report.audits, column) && proxies(report, column),
      ),
    ),
  );
}

function interval(group) {
  if (group.is_reference) return "Reference";
  return group.ratio_interval?.map(format.ratio).join("–") ?? format.MISSING;
}

function proxies(report, column) {
  const { proxies: found, without_strongest: lesser } = report.audits[column];
  if (!found.length) return h("p.hint", {}, "Its groups are too few or too small to find proxies.");
  const list = found.map(({ name, strength }) => `${name} ${format.ratio(strength)}`).join(", ");
  const rows = lesser && [
    ["AUC", report.auc, lesser.auc],
    ...report.groups[column].map(({ label, approval_ratio: own }, n) => [
      `Ratio of ${label}`,
      own,
      lesser.groups[n].approval_ratio,
    ]),
  ];
  return [
    h("p.hint", {}, `Proxies for ${column}, from 0 to 1: ${list}.`),
    lesser
      ? table(
          `Without the strongest proxy for ${column}`,
          [
            text("Under the default policy", ([label]) => label),
            number("With all columns", ([, own]) => format.ratio(own)),
            number(`Without ${lesser.removed.join(", ")}`, ([, , own]) => format.ratio(own)),
          ],
          rows,
        )
      : h("p.hint", {}, "None stands out from chance, or none can be spared."),
  ];
}
