// One valuation of a running book: its totals, its assumptions and its files.

import { download, path, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { button, confirm } from "../lib/forms.js";
import { facts, figures, stack, warnings } from "../lib/layout.js";
import { toast } from "../lib/states.js";
import { number, table, text } from "../lib/table.js";

/** Elsewhere, `as_of` is the day of a training file. */
export function inValuationWords(error) {
  for (const part of [error, ...(error.faults ?? [])]) {
    part.message = part.message.replace(/\bas_of\b/g, "“Valuation day”");
    if (part.field === "as_of") part.field = "Valuation day";
  }
  return error;
}

export function provisionSummary(provision) {
  const { total, options, scenarios } = provision;
  const left = Object.entries(provision.not_valued).map(
    ([cause, loans]) => `${format.count(loans)} ${cause.replaceAll("_", " ")}`,
  );
  return stack(
    warnings(provision.warnings),
    figures(
      ["Provision", format.count(total.provision), `As of ${options.as_of}`],
      ["Balance", format.count(total.balance)],
      ["Coverage", format.probability(total.coverage), "Of the balance"],
      ["Loans valued", format.count(total.loans), `Of ${format.counted(provision.rows, "row")}`],
    ),
    left.length > 0 && h("p", {}, `Not valued, with a provision of 0: ${left.join(", ")}.`),
    fileActions(provision),
    totals("Stage", [...provision.by_stage, total]),
    totals("Grade", provision.by_grade),
    totals("Vintage", provision.by_vintage),
    table(
      "Provision by scenario",
      [
        text("Scenario", ({ name }) => name),
        number("Weight", ({ weight }) => format.axisPercent(weight)),
        number("Factor on the odds", ({ odds }) => format.plain(odds)),
        number("Provision if it comes true", (row) => format.count(row.provision)),
      ],
      scenarios,
    ),
    h("h3", {}, "Assumptions"),
    h(
      "ul",
      {},
      provision.assumptions.map((line) => h("li", {}, line)),
    ),
    h("h3", {}, "To repeat it"),
    facts([
      ["Version", provision.version],
      ["Model digest", h("code", {}, provision.model_digest)],
      ["Policy, for the grades", provision.policy_version],
      ["File", provision.file_name],
      ["File digest", h("code", {}, provision.file_digest)],
      ["Software", provision.software],
    ]),
  );
}

const totals = (title, rows) =>
  rows.length > 0 &&
  table(
    `Provision by ${title.toLowerCase()}`,
    [
      text(title, ({ label }) => label),
      number("Loans", ({ loans }) => format.count(loans)),
      number("Balance", ({ balance }) => format.count(balance)),
      number("12-month loss", (row) => format.count(row.ecl_12m)),
      number("Lifetime loss", (row) => format.count(row.ecl_lifetime)),
      number("Provision", ({ provision }) => format.count(provision)),
      number("Coverage", ({ coverage }) => format.probability(coverage)),
    ],
    rows,
  );

function fileActions({ model, id, options }) {
  const route = path`models/${model}/provisions/${id}`;
  const stem = `${model}-provision-${options.as_of}`;
  const save = (label, part, file) =>
    button(label, () => download(`${route}/${part}`, {}, file), { scope: "read" });
  async function action() {
    await remove(`${route}/loans`);
    toast("The loans' figures are deleted.");
  }
  const askToDelete = () =>
    confirm(
      { title: "Delete each loan's figures?", submit: "Delete", action },
      h("p", {}, "The summary stays. This cannot be undone, and legal holds do not prevent it."),
    );
  return h(
    "div.actions",
    {},
    save("Download page to print", "summary.html", `${stem}.html`),
    save("Download loans", "loans", `${stem}.csv`),
    button("Delete loans", askToDelete, { scope: "train" }),
  );
}
