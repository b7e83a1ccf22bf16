// What each column of a training file is for.

import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { field, fields, input, select, setOptions } from "../lib/forms.js";
import { badge } from "../lib/layout.js";
import { number, records, text } from "../lib/table.js";

const KINDS = ["numeric", "categorical", "flag", "audit", "ignore"].map((kind) => [
  kind,
  format.words(kind),
]);
const DIRECTIONS = [
  ["", "Free"],
  ["increasing", "Only rises"],
  ["decreasing", "Only falls"],
];
const CHOOSE = ["", "Choose"];
const ROLES = {
  target: "Outcome",
  id: "Customer id",
  date: "Application date",
  weight: "Row weight",
};
const CODES = String.raw`\s*(-?\d+(\.\d+)?(\s*,\s*|\s+|$))*`;

/** Controls for an inspection's columns, set as in the spec `start`; `values()` gives their part of a spec. */
export function specEditor(inspected, start) {
  const earlier = new Map(
    Object.entries(start.features ?? {}).map(([name, own]) => [format.nameKey(name), own]),
  );
  const rows = inspected.map((column) =>
    columnControls(column, earlier.get(format.nameKey(column.name))),
  );
  const names = inspected.map(({ name }) => name);
  const roles = Object.keys(ROLES).map((role) => {
    const required = role === "target";
    const chosen =
      start[role] && names.find((name) => format.nameKey(name) === format.nameKey(start[role]));
    return [role, select([required ? CHOOSE : ["", "None"], ...names], chosen || "", { required })];
  });
  const { target, id, date, weight } = Object.fromEntries(roles);
  const bad = select([CHOOSE], "", { required: true });
  const roleOf = ({ name }) => roles.find(([, control]) => control.value === name)?.[0];

  function listOutcomes(chosen) {
    const values = Object.entries(
      inspected.find(({ name }) => name === target.value)?.values ?? {},
    );
    setOptions(
      bad,
      [
        CHOOSE,
        ...values.map(([value, loans]) => [value, `${value} (${format.counted(loans, "loan")})`]),
      ],
      chosen,
    );
    const unfit = target.value && !values.length;
    target.setCustomValidity(
      unfit ? "An outcome has two values, or a few. This column does not." : "",
    );
    if (unfit) target.reportValidity();
  }

  const showRoles = () => rows.forEach((row) => row.setRole(roleOf(row)));
  target.addEventListener("change", () => listOutcomes(""));
  for (const [, control] of roles) control.addEventListener("change", showRoles);
  listOutcomes(start.bad ?? "");
  showRoles();

  return {
    roles: fields(
      field(ROLES.target, target),
      field("Value that means default", bad),
      field(ROLES.id, id, "Needed for links and erasure."),
      field(ROLES.date, date, "To validate on the latest loans."),
      field(ROLES.weight, weight),
    ),
    columns: records(
      "Columns",
      [
        text("Column", ({ name, examples }) => [name, h("p.hint", {}, examples.join(" · "))]),
        number("Empty", ({ empty }) => format.count(empty)),
        number("Distinct", ({ distinct }) => format.count(distinct)),
        text("Kind", ({ controls }) => [controls.kind, controls.role]),
        text("Risk as it grows", ({ controls }) => controls.monotonic),
        text("Special codes", ({ controls }) => controls.special),
      ],
      rows,
    ),
    values: () => ({
      ...Object.fromEntries(roles.map(([role, { value }]) => [role, value || undefined])),
      bad: bad.value,
      features: Object.fromEntries(
        rows
          .filter((row) => !roleOf(row))
          .map((row) => [row.name, row.declared()])
          .filter(([, declared]) => Object.values(declared).some((own) => own !== undefined)),
      ),
    }),
  };
}

function columnControls(column, start = {}) {
  const named = (label) => ({ "aria-label": `${label} of ${column.name}` });
  const kind = select(
    column.kind ? KINDS : [CHOOSE, ...KINDS],
    start.kind ?? column.kind,
    named("Kind"),
  );
  const monotonic = select(DIRECTIONS, start.monotonic ?? "", named("Direction"));
  const special = input({
    value: start.special?.join(", "),
    size: 8,
    pattern: CODES,
    title: "Numbers, such as -999, -1",
    ...named("Special codes"),
  });
  const role = h("span");

  function arrange() {
    const off = kind.hidden || kind.value !== "numeric";
    for (const control of [monotonic, special])
      Object.assign(control, { hidden: off, disabled: off });
  }

  function setRole(name) {
    kind.hidden = Boolean(name);
    fill(role, name && badge("role", ROLES[name]));
    arrange();
  }

  /** A kind that nobody chose is left out, so that training infers it and gives its warnings. */
  function declared() {
    const codes = special.value
      .split(/[\s,]+/)
      .filter(Boolean)
      .map(Number);
    return {
      ...start,
      kind: kind.value && (start.kind || kind.value !== column.kind) ? kind.value : undefined,
      monotonic: monotonic.value && !monotonic.disabled ? monotonic.value : undefined,
      special: codes.length && !special.disabled ? codes : undefined,
    };
  }

  kind.addEventListener("change", arrange);
  return { ...column, controls: { kind, monotonic, special, role }, setRole, declared };
}
