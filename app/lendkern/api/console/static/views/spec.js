// What each column of a training file is for.

import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { field, fields, input, select, setOptions } from "../lib/forms.js";
import { badge } from "../lib/layout.js";
import { number, table, text } from "../lib/table.js";

const KINDS = ["numeric", "categorical", "flag", "audit", "ignore"].map((kind) => [kind, format.words(kind)]);
const DIRECTIONS = [["", "Free"], ["increasing", "Only rises"], ["decreasing", "Only falls"]];
const CHOOSE = ["", "Choose"];
const ROLES = { target: "Outcome", id: "Customer id", date: "Application date", weight: "Row weight" };
const CODES = String.raw`\s*(-?\d+(\.\d+)?(\s*,\s*|\s+|$))*`;

/** Controls for an inspection's columns; `values()` gives their part of a training spec. */
export function specEditor(inspected) {
  const rows = inspected.map(columnControls);
  const names = inspected.map(({ name }) => name);
  const roles = Object.keys(ROLES).map((role) => [role, role === "target"
    ? select([CHOOSE, ...names], "", { required: true })
    : select([["", "None"], ...names], "")]);
  const { target, id, date, weight } = Object.fromEntries(roles);
  const bad = select([CHOOSE], "", { required: true });
  const roleOf = ({ name }) => roles.find(([, control]) => control.value === name)?.[0];

  target.addEventListener("change", () => {
    const values = Object.entries(inspected.find(({ name }) => name === target.value)?.values ?? {});
    setOptions(bad, [CHOOSE, ...values.map(([value, loans]) =>
      [value, `${value} (${format.counted(loans, "loan")})`])]);
    const unfit = target.value && !values.length;
    target.setCustomValidity(unfit ? "An outcome has two values, or a few. This column does not." : "");
    if (unfit) target.reportValidity();
  });
  for (const [, control] of roles) {
    control.addEventListener("change", () => rows.forEach((row) => row.setRole(roleOf(row))));
  }

  return {
    roles: fields(
      field(ROLES.target, target),
      field("Value that means default", bad),
      field(ROLES.id, id, "Needed for links and erasure."),
      field(ROLES.date, date, "To validate on the latest loans."),
      field(ROLES.weight, weight)),
    columns: table("Columns", [
      text("Column", ({ name, examples }) => [name, h("p.hint", {}, examples.join(" · "))]),
      number("Empty", ({ empty }) => format.count(empty)),
      number("Distinct", ({ distinct }) => format.count(distinct)),
      text("Kind", ({ controls }) => [controls.kind, controls.role]),
      text("Risk as it grows", ({ controls }) => controls.monotonic),
      text("Special codes", ({ controls }) => controls.special),
    ], rows),
    values: () => ({
      ...Object.fromEntries(roles.map(([role, { value }]) => [role, value || undefined])),
      bad: bad.value,
      features: Object.fromEntries(rows.filter((row) => !roleOf(row))
        .map((row) => [row.name, row.declared()])
        .filter(([, declared]) => Object.keys(declared).length)),
    }),
  };
}

function columnControls(column) {
  const named = (label) => ({ "aria-label": `${label} of ${column.name}` });
  const kind = select(column.kind ? KINDS : [CHOOSE, ...KINDS], column.kind, named("Kind"));
  const monotonic = select(DIRECTIONS, "", named("Direction"));
  const special = input({ size: 8, pattern: CODES, title: "Numbers, such as -999, -1", ...named("Special codes") });
  const role = h("span");

  function arrange() {
    const off = kind.hidden || kind.value !== "numeric";
    for (const control of [monotonic, special]) Object.assign(control, { hidden: off, disabled: off });
  }

  function setRole(name) {
    kind.hidden = Boolean(name);
    fill(role, name && badge("role", ROLES[name]));
    arrange();
  }

  /** Only what was changed: training reports the rest as inferred, with its warnings. */
  function declared() {
    const codes = special.value.split(/[\s,]+/).filter(Boolean).map(Number);
    return {
      ...(kind.value && kind.value !== column.kind && { kind: kind.value }),
      ...(!monotonic.disabled && monotonic.value && { monotonic: monotonic.value }),
      ...(!special.disabled && codes.length > 0 && { special: codes }),
    };
  }

  kind.addEventListener("change", arrange);
  arrange();
  return { ...column, controls: { kind, monotonic, special, role }, setRole, declared };
}
