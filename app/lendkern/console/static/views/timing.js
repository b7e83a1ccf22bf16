// The part of a training spec that places loans in time: their term, their age, and the horizon.

import { fill, h } from "../lib/dom.js";
import { field, fields, input, numberInput, select } from "../lib/forms.js";
import { period } from "../lib/horizon.js";
import { label } from "../lib/messages.js";

const ONE_TERM = "(one number)";

export const isTimedSpec = ({ running, end }) => running != null || end != null;

/**
 * Controls set as in the spec `start`, where `termColumn` is its term's column among `names`.
 * `arrange({ isDated, hasEnd, isTimed })` offers those that suit the rest of the form.
 */
export function timingEditor(names, termColumn, start) {
  const months = (value, min, max, more) => numberInput({ value, min, max, step: 1, ...more });
  const startTerm = start.loan?.term;
  const isOneTerm = startTerm != null && typeof startTerm !== "string";
  const term = select(
    [["", "None"], [ONE_TERM, "One for all loans"], ...names],
    isOneTerm ? ONE_TERM : (termColumn ?? ""),
  );
  const oneTerm = numberInput({
    value: isOneTerm ? startTerm : null,
    min: 1,
    max: 600,
    required: true,
  });
  const lag = months(start.default_lag_months, 0, 60);
  // One field of the spec, with two meanings. A number typed for one is not taken for the other.
  const [pdWindow, leastAge] = [true, false].map((timed) =>
    months(isTimedSpec(start) === timed ? start.window_months : null, 1, 600),
  );
  const [asOf, validateFrom] = [start.as_of, start.validate_from].map((value) =>
    input({ type: "date", value }),
  );
  const meaning = h("p.notice.info", { role: "status" });
  const element = fields(
    field(label("loan.term"), term, "The contract's length, in months."),
    field("Months of every loan", oneTerm),
    field(
      label("default_lag_months"),
      lag,
      "If the end date is the last payment: the months until a default is declared.",
    ),
    field("Window of PD", pdWindow, "In months. Leave it empty for the loan's whole life."),
    field("Least age of a loan", leastAge, "In months. Younger loans are left out."),
    field(label("as_of"), asOf, "The day of the export. By default, the latest date in it."),
    field(label("validate_from"), validateFrom, "By default, the latest fifth of the loans."),
  );

  function arrange({ isDated, hasEnd, isTimed }) {
    const offered = [
      [term, isTimed],
      [oneTerm, isTimed && term.value === ONE_TERM],
      [lag, hasEnd],
      [pdWindow, isTimed],
      [leastAge, isDated && !isTimed],
      [asOf, isTimed || (isDated && leastAge.value.trim() !== "")],
      [validateFrom, isDated],
    ];
    for (const [control, isOn] of offered) control.disabled = control.parentNode.hidden = !isOn;
    element.hidden = !isDated && !isTimed;
    const windowMonths = pdWindow.read();
    const basis = isTimed ? (windowMonths ? "window" : "term") : "as_labelled";
    const sentence = `PD will be the probability of default ${period({ basis, months: windowMonths })}.`;
    if (meaning.textContent !== sentence) fill(meaning, sentence);
  }

  function given(control) {
    if (!control.value || control.disabled) return undefined;
    return control.typed ? control.typed() : control.value;
  }
  const chosenColumn = () => (term.value === ONE_TERM ? undefined : given(term));
  return {
    element: [element, meaning],
    arrange,
    termColumn: chosenColumn,
    values: () => ({
      loan: { term: chosenColumn() ?? given(oneTerm) },
      default_lag_months: given(lag),
      window_months: given(pdWindow) ?? given(leastAge),
      as_of: given(asOf),
      validate_from: given(validateFrom),
    }),
  };
}
