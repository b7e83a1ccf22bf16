// The part of a training spec that puts money on loans: their amount, rate and loss.

import { h } from "../lib/dom.js";
import { field, fields, input, select } from "../lib/forms.js";
import { label } from "../lib/messages.js";
import { percentInput } from "../lib/numbers.js";

const [FORMULA, ONE_SHARE] = ["(a formula)", "(one share)"];
const NONE = ["", "None"];
// A name in a formula is quoted, or a word that is not called.
const NAMES = /`([^`]+)`|([\p{L}_][\p{L}\p{N}_]*)(?![\p{L}\p{N}_]|\s*\()/gu;

/**
 * Controls set as in the spec's `loan`. `inFile` finds a column among `names`. `arrange(isTimed)`
 * offers those that suit the rest of the form.
 */
export function moneyEditor(names, inFile, loan = {}) {
  const [amount, rate] = [loan.amount, loan.rate].map((column) =>
    select([NONE, ...names], inFile(column) ?? ""),
  );
  const written = loan.loss != null && !inFile(loan.loss);
  const loss = select(
    [NONE, [FORMULA, "A formula"], [ONE_SHARE, "One share of the balance"], ...names],
    written ? FORMULA : (inFile(loan.loss) ?? (loan.lgd == null ? "" : ONE_SHARE)),
  );
  const formula = input({
    value: written && loan.loss,
    required: true,
    spellcheck: "false",
    placeholder: "amount - repaid - recoveries",
  });
  const lgd = percentInput(loan.lgd);
  const element = h(
    "div.stack",
    { role: "group", "aria-label": "Money" },
    h("h3", {}, "Money"),
    fields(
      field(
        label("loan.amount"),
        amount,
        "Alone, it enforces grades' limits. A timed model also takes a rate and a loss.",
      ),
      field(label("loan.rate"), rate, "A year. Needed for profit and provisions."),
      field(label("loan.loss"), loss, "The money lost, after recoveries. It needs a term."),
      field("Loss formula", formula, "The columns that it reads are not scored, bar the amount."),
      field(label("loan.lgd"), lgd, "The share of the balance at default that is lost."),
    ),
  );
  const given = (control) => (!control.disabled && control.value) || undefined;

  function arrange(isTimed) {
    const offered = [
      [rate, isTimed],
      [loss, isTimed],
      [formula, isTimed && loss.value === FORMULA],
      [lgd, isTimed && loss.value === ONE_SHARE],
    ];
    for (const [control, isOn] of offered) control.disabled = control.parentNode.hidden = !isOn;
    amount.setCustomValidity(given(loss) && !amount.value ? "A loss needs the amount lent." : "");
    loss.setCustomValidity(given(rate) && !loss.value ? "A rate needs the loss on a default." : "");
  }

  function lossText() {
    if (!formula.disabled) return formula.value;
    return lgd.disabled ? given(loss) : undefined;
  }

  function lossColumns() {
    const text = lossText() ?? "";
    if (inFile(text)) return [inFile(text)];
    return [...text.matchAll(NAMES)].map(([, quoted, word]) => inFile(quoted ?? word));
  }

  return {
    element,
    arrange,
    /** The kind that training gives a money column, unless the spec declares another. */
    kindOf(column) {
      if (column === amount.value) return "numeric";
      return column === given(rate) || lossColumns().includes(column) ? "ignore" : undefined;
    },
    values: () => ({
      amount: given(amount),
      rate: given(rate),
      loss: lossText(),
      lgd: lgd.disabled ? undefined : lgd.typed(),
    }),
  };
}
