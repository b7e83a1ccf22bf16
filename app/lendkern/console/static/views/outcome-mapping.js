// How each value of the outcome column counts: as a default, as good, or not at all.

import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { select, setOptions } from "../lib/forms.js";
import { number, table, text } from "../lib/table.js";

const COUNTED = [
  ["bad", "Default"],
  ["good", "Good"],
  ["excluded", "Left out"],
];
const CHOOSE = ["", "Choose"];
const BLANK = "(blank)"; // the service reads this spelling as empty, so no value has it
const shown = (value) => value ?? BLANK;
const same = (a, b) => shown(a).toString().toLowerCase() === shown(b).toString().toLowerCase();
const listed = (side) => (side == null ? [] : [side].flat());

const counts = (label, rows, counted) =>
  table(
    label,
    [
      text("Outcome", ({ value }) => shown(value)),
      number("Rows", (row) => format.count(row.rows)),
      text("Counted as", counted),
    ],
    rows,
  );

/** A report's or an inspection's `outcomes`. */
export const outcomeTable = (outcomes) =>
  outcomes.length > 0 &&
  counts("Outcomes", outcomes, (row) => new Map(COUNTED).get(row.counted_as));

/** `bad` picks one value that means default; the table under it can then count each as it likes. */
export function outcomeEditor() {
  const bad = select([CHOOSE], "", { required: true });
  const element = h("div.slot");
  let rows = [];
  const those = (side) => rows.filter(({ control }) => control.value === side);

  function count(start) {
    const [bads, goods] = [listed(start.bad), listed(start.good)];
    for (const { value, control } of rows) {
      const isIn = (side) => side.some((listedValue) => same(listedValue, value));
      const isGood = goods.length ? isIn(goods) : value !== null;
      control.value = isIn(bads) ? "bad" : isGood ? "good" : "excluded";
    }
    show();
  }
  function show() {
    const [first] = those("bad");
    if (!those("bad").some(({ value }) => shown(value) === bad.value)) {
      bad.value = first ? shown(first.value) : "";
    }
    const total = (side) => those(side).reduce((sum, row) => sum + row.rows, 0);
    const rate = total("bad") / (total("bad") + total("good"));
    bad.setCustomValidity(first && !total("good") ? "Count at least one outcome as good." : "");
    element.hidden = !first;
    fill(summary, first && `${format.percent(rate)} of the counted loans are defaults.`);
    summary.className = rate > 2 / 3 ? "notice warn" : "muted";
    if (rate > 2 / 3) summary.append(" The outcome is probably inverted: check each value.");
  }
  const summary = h("p", { role: "status" });
  bad.addEventListener("change", () =>
    count({ bad: rows.filter(({ value }) => shown(value) === bad.value).map((row) => row.value) }),
  );

  return {
    bad,
    element,
    /** Offer an inspected column's values, counted as in the spec `start`. */
    list(column, start = {}) {
      const values = Object.entries(column?.values ?? {});
      if (values.length && column.empty) values.push([null, column.empty]);
      rows = values.map(([value, loans]) => ({
        value,
        rows: loans,
        control: select(COUNTED, "", { "aria-label": `Count ${shown(value)} as`, onchange: show }),
      }));
      const label = (row) => `${shown(row.value)} (${format.counted(row.rows, "loan")})`;
      setOptions(bad, [CHOOSE, ...rows.map((row) => [shown(row.value), label(row)])], "");
      fill(
        element,
        counts("How each outcome counts", rows, ({ control }) => control),
        summary,
      );
      count(start);
    },
    /** `good` is left out where it would only name the one value that is not bad. */
    values() {
      const [bads, goods] = ["bad", "good"].map((side) => those(side).map(({ value }) => value));
      const isPlain = (side) => side.length === 1 && side[0] !== null;
      const nothingLeftOut = those("excluded").every(({ value }) => value === null);
      return {
        bad: isPlain(bads) ? bads[0] : bads,
        good: (isPlain(goods) && nothingLeftOut) || !goods.length ? undefined : goods,
      };
    },
  };
}
