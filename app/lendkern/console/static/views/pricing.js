// The editor of a policy's pricing: what a loan must earn.

import { h } from "../lib/dom.js";
import { field, fields, input, numberInput, tick } from "../lib/forms.js";
import { label } from "../lib/messages.js";

const HINTS = {
  funding_rate: "Paid on the balance.",
  cost: "Of making one loan, in money.",
  margin: "To earn on the balance.",
  min_rate: "No price is lower.",
  max_rate: "A higher price declines.",
};
const NOTE =
  "A loan's rate is the applicant's, else its grade's, else the lowest that pays for its funding, " +
  "cost, losses and margin. Rates are in percent a year. It needs a model that knows losses.";

export function pricingEditor(pricing) {
  const start = pricing ?? {};
  const isOn = input({ type: "checkbox", checked: Object.keys(start).length > 0 });
  const controls = Object.keys(HINTS).map((name) => [
    name,
    numberInput({ value: start[name], min: 0, placeholder: name === "max_rate" ? "None" : "0" }),
  ]);
  const rates = fields(
    controls.map(([name, control]) => field(label(`pricing.${name}`), control, HINTS[name])),
  );
  function arrange() {
    rates.hidden = !isOn.checked;
    for (const [, control] of controls) control.disabled = !isOn.checked;
  }
  isOn.addEventListener("input", arrange);
  arrange();

  // The service takes `{}` for no pricing, so one that is all blank still names a field.
  function values() {
    if (!isOn.checked) return {};
    const typed = Object.fromEntries(controls.map(([name, control]) => [name, control.typed()]));
    return { ...typed, funding_rate: typed.funding_rate ?? 0 };
  }
  const element = h("div.stack", {}, tick("Price each loan", isOn), rates);
  return { title: "Pricing", note: NOTE, element, values };
}
