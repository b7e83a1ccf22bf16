// The form that sends a file of running loans to be valued.

import { path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { draft, remember } from "../lib/drafts.js";
import { field, fields, form, input, select, tick } from "../lib/forms.js";
import { card } from "../lib/layout.js";
import { numberInput, percentInput } from "../lib/numbers.js";
import { rowList } from "../lib/rows.js";
import { inValuationWords } from "./provision-summary.js";
import { readOptions } from "./read-options.js";

const BASES = [
  ["staged", "By stage"],
  ["lifetime", "Lifetime"],
];
const COLUMNS = {
  balance: "Balance column",
  days_past_due: "Days past due column",
  stage: "Stage column",
};
const USUAL = {
  basis: "staged",
  discount: true,
  scenarios: [{ name: "base", weight: 1 }],
  arrears: [],
};
const SCENARIOS =
  "The weights add up to 100%. A factor multiplies the odds of default from the valuation day on.";
const ARREARS =
  "The least chance that a loan so late defaults within a year. " +
  "A loan that is 31 to 90 days late stops the run unless a row covers it.";

function scenario(start) {
  const name = input({ value: start.name, required: true, maxlength: 100 });
  const weight = percentInput(start.weight);
  const odds = numberInput({ value: start.odds ?? 1, min: 0.001, max: 1000, required: true });
  return {
    controls: {
      name: field("Name", name),
      weight: field("Weight (%)", weight),
      odds: field("Factor on the odds", odds),
    },
    value: () => ({ name: name.value, weight: weight.typed(), odds: odds.typed() }),
  };
}

function arrearsBand(start) {
  const days = numberInput({ value: start.from_days, min: 1, step: 1, required: true });
  const pd = percentInput(start.pd);
  return {
    controls: {
      from_days: field("From days past due", days),
      pd: field("Least PD (%)", pd),
    },
    value: () => ({ from_days: days.typed(), pd: pd.typed() }),
  };
}

/** It starts from the options of the `last` valuation, but for the day. */
export function provisionForm(name, version, last, onStart) {
  const route = path`models/${name}/provisions`;
  const typed = draft(route, last ?? USUAL);
  const { start } = typed;
  const [file, asOf] = ["file", "date"].map((type) => input({ type, required: true }));
  remember(`${route}/file`, { file, asOf });
  const basis = select(BASES, start.basis);
  const discount = input({ type: "checkbox", checked: start.discount });
  const columns = Object.keys(COLUMNS).map((key) => [
    key,
    input({ value: start[key], placeholder: key }),
  ]);
  const scenarios = rowList("Scenario", start.scenarios, scenario);
  const arrears = rowList("Arrears row", start.arrears, arrearsBand);
  const read = readOptions(null, start.read);
  const values = () => ({
    basis: basis.value,
    discount: discount.checked,
    scenarios: scenarios.values(),
    arrears: arrears.values(),
    ...Object.fromEntries(columns.map(([key, { value }]) => [key, value.trim() || undefined])),
    read: read.values(),
  });

  async function action() {
    const body = new FormData();
    body.append("file", file.files[0]);
    body.append("options", JSON.stringify({ as_of: asOf.value, ...values() }));
    try {
      onStart(await post(route, body, { version }));
    } catch (error) {
      throw inValuationWords(error);
    }
  }

  const note =
    `By version ${version}. The file has its columns as they were at application, with the date ` +
    "and the rate." +
    (last ? " The settings start from the last valuation." : "");
  const element = form(
    { submit: "Value the loans", action, scope: "train", deliberate: true },
    card(
      { title: "Running loans", note },
      fields(
        h("div.wide", {}, field("File of running loans", file)),
        field("Valuation day", asOf),
        field("Basis", basis, "By stage: 12 months' loss in stage 1, and else the lifetime's."),
      ),
      tick("Discount at each loan's own rate", discount),
      fields(columns.map(([key, control]) => field(COLUMNS[key], control))),
      h("p.hint", {}, "These three columns are optional. Name one only if its name differs."),
      read.element,
    ),
    card({ title: "Scenarios", note: SCENARIOS }, scenarios.element),
    card({ title: "Arrears", note: ARREARS }, arrears.element),
  );
  return typed.follow(element, values);
}
