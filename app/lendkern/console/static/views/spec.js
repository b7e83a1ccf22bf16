// What each column of a training file is for.

import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { field, fields, input, numberInput, select } from "../lib/forms.js";
import { badge } from "../lib/layout.js";
import { rowList } from "../lib/rows.js";
import { number, records, text } from "../lib/table.js";
import { outcomeEditor } from "./outcomes.js";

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
  const outcomes = outcomeEditor();
  const timing = {
    window_months: numberInput({ value: start.window_months, min: 1, max: 600, step: 1 }),
    as_of: input({ type: "date", value: start.as_of }),
    validate_from: input({ type: "date", value: start.validate_from }),
  };
  const dated = fields(
    field("Months to show an outcome", timing.window_months, "Younger loans are left out."),
    field("Outcomes taken on", timing.as_of, "By default, the latest application date."),
    field("Validate from", timing.validate_from, "By default, the latest fifth of the loans."),
  );
  const derived = derivedEditor(start);
  const roleOf = ({ name }) => roles.find(([, control]) => control.value === name)?.[0];

  function listOutcomes(chosen) {
    const column = inspected.find(({ name }) => name === target.value);
    outcomes.list(column, chosen);
    const unfit = column && !column.values;
    target.setCustomValidity(
      unfit ? "An outcome has two values, or a few. This column does not." : "",
    );
    if (unfit) target.reportValidity();
  }

  function showRoles() {
    rows.forEach((row) => row.setRole(roleOf(row)));
    dated.hidden = !date.value;
    for (const control of Object.values(timing)) control.disabled = !date.value;
  }
  const given = ({ value, disabled, type }) =>
    value && !disabled ? (type === "number" ? Number(value) : value) : undefined;
  target.addEventListener("change", () => listOutcomes({}));
  for (const [, control] of roles) control.addEventListener("change", showRoles);
  listOutcomes(start);
  showRoles();

  return {
    roles: [
      fields(
        field(ROLES.target, target),
        field("Value that means default", outcomes.bad),
        field(ROLES.id, id, "Keeps a customer's loans together. Needed for links and erasure."),
        field(ROLES.date, date, "To validate on the latest loans."),
        field(ROLES.weight, weight),
      ),
      outcomes.element,
      dated,
    ],
    columns: records(
      "Columns",
      [
        text("Column", ({ name, examples }) => [name, h("p.hint", {}, examples.join(" · "))]),
        number("Empty", ({ empty }) => format.count(empty)),
        number("Distinct", ({ distinct }) => format.count(distinct)),
        text("Kind", ({ controls }) => [controls.kind, controls.role]),
        text("Risk as it grows", ({ controls }) => controls.monotonic),
        text("Special codes, or order", ({ controls }) => [controls.special, controls.order]),
      ],
      rows,
    ),
    derived: derived.element,
    values: () => ({
      derived: derived.formulas(),
      allow_columns: derived.allowed(),
      ...Object.fromEntries(roles.map(([role, { value }]) => [role, value || undefined])),
      ...outcomes.values(),
      ...Object.fromEntries(Object.entries(timing).map(([name, own]) => [name, given(own)])),
      features: Object.fromEntries(
        rows
          .filter((row) => !roleOf(row))
          .map((row) => [row.name, row.declared()])
          .concat(derived.options())
          .filter(([, declared]) => Object.values(declared).some((own) => own !== undefined)),
      ),
    }),
  };
}

function derivedEditor({ derived = {}, features = {}, allow_columns: allowedAtStart = [] }) {
  const starts = Object.entries(derived).map(([name, formula]) => ({ name, formula }));
  const list = rowList("Derived column", starts, (start) => {
    const name = input({ value: start.name, required: true });
    const formula = input({ value: start.formula, required: true, placeholder: "amount / income" });
    const direction = select(DIRECTIONS, features[start.name]?.monotonic ?? "");
    const options = () => ({ ...features[start.name], monotonic: direction.value || undefined });
    return {
      controls: [
        field("New column", name),
        field("Formula", formula),
        field("Its direction", direction),
      ],
      value: () => [name.value, formula.value, options()],
    };
  });
  const allowed = h("textarea", { rows: 1 }, allowedAtStart.join("\n"));
  return {
    element: [list.element, field("Audit columns that formulas may read", allowed, "One a line.")],
    formulas: () => Object.fromEntries(list.values()),
    options: () => list.values().map(([name, , options]) => [name, options]),
    allowed: () => allowed.value.split("\n").filter((line) => line.trim()),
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
  const order = h(
    "textarea",
    { rows: 1, cols: 12, placeholder: "Low to high, one a line", ...named("Order") },
    start.order?.join("\n"),
  );
  const levels = () =>
    order.value
      .split("\n")
      .map((level) => level.trim())
      .filter(Boolean);
  const role = h("span");

  function arrange() {
    const [numeric, categorical] = ["numeric", "categorical"].map(
      (name) => !kind.hidden && kind.value === name,
    );
    const offer = (control, on) => Object.assign(control, { hidden: !on, disabled: !on });
    offer(special, numeric);
    offer(order, categorical);
    offer(monotonic, numeric || (categorical && levels().length > 1));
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
      order: levels().length && !order.disabled ? levels() : undefined,
    };
  }

  kind.addEventListener("change", arrange);
  order.addEventListener("input", arrange);
  return { ...column, controls: { kind, monotonic, special, order, role }, setRole, declared };
}
