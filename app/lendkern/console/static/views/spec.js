// The editor of a training spec, which gives each column of a file its role.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { field, fields, input, numberInput, select } from "../lib/forms.js";
import { FORMULAS_MAY_READ } from "../lib/messages.js";
import { namedList } from "../lib/rows.js";
import { number, records, text } from "../lib/table.js";
import { CHOOSE, columnControls, DIRECTIONS, UNSCORED } from "./columns.js";
import { outcomeEditor } from "./outcome-mapping.js";

const ROLES = {
  target: "Outcome",
  id: "Customer id",
  date: "Application date",
  weight: "Row weight",
};

/**
 * Controls for an inspection's columns, set as in the spec `start`. `values()` gives their part of
 * a spec, and `choices()` adds what `start` says of columns that this inspection lacks.
 */
export function specEditor(inspected, start) {
  const earlier = new Map(
    Object.entries(start.features ?? {}).map(([name, feature]) => [format.nameKey(name), feature]),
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
    for (const row of rows) row.setRole(ROLES[roleOf(row)]);
    dated.hidden = !date.value;
    for (const control of Object.values(timing)) control.disabled = !date.value;
  }
  function given(control) {
    if (!control.value || control.disabled) return undefined;
    return control.typed ? control.typed() : control.value;
  }
  target.addEventListener("change", () => listOutcomes({}));
  for (const [, control] of roles) control.addEventListener("change", showRoles);
  listOutcomes(start);
  showRoles();

  const values = () => ({
    derived: derived.formulas(),
    allow_columns: derived.allowed(),
    ...Object.fromEntries(roles.map(([role, { value }]) => [role, value || undefined])),
    ...outcomes.values(),
    ...Object.fromEntries(Object.entries(timing).map(([name, control]) => [name, given(control)])),
    features: Object.fromEntries(
      rows
        .filter((row) => !roleOf(row))
        .map((row) => [row.name, row.declared()])
        .concat(derived.options())
        .filter(([, declared]) => Object.values(declared).some((value) => value !== undefined)),
    ),
  });

  function choices() {
    const [now, present] = [values(), new Set(names.map(format.nameKey))];
    const isAbsent = (name) => name && !present.has(format.nameKey(name));
    const along = { target: ["bad", "good"], date: Object.keys(timing) };
    const kept = Object.keys(ROLES)
      .filter((role) => !now[role] && isAbsent(start[role]))
      .flatMap((role) => [role, ...(along[role] ?? [])]);
    const others = Object.entries(start.features ?? {}).filter(([name]) => isAbsent(name));
    return {
      ...now,
      ...Object.fromEntries(kept.map((name) => [name, start[name]])),
      features: { ...Object.fromEntries(others), ...now.features },
    };
  }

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
        text("Special codes, or order", ({ controls }) => controls.options),
      ],
      rows,
    ),
    derived: derived.element,
    isUnscored(name) {
      const row = rows.find((candidate) => candidate.name === name);
      return row && (roleOf(row) || UNSCORED.includes(row.controls.kind.value));
    },
    values,
    choices,
  };
}

function derivedEditor({ derived = {}, features = {}, allow_columns: allowedAtStart = [] }) {
  const list = namedList("Derived column", derived, ([start, written]) => {
    const name = input({ value: start, required: true });
    const formula = input({ value: written, required: true, placeholder: "amount / income" });
    const direction = select(DIRECTIONS, features[start]?.monotonic ?? "");
    const options = () => ({ ...features[start], monotonic: direction.value || undefined });
    return {
      controls: {
        "[key]": field("New column", name),
        formula: field("Formula", formula, "It may use min, max, abs and round."),
        direction: field("Its direction", direction),
      },
      value: () => [name.value, formula.value, options()],
    };
  });
  const allowed = h("textarea", { rows: 1 }, allowedAtStart.join("\n"));
  return {
    element: [list.element, field(FORMULAS_MAY_READ, allowed, "One a line.")],
    formulas: list.values,
    options: () => list.values().raw.map(([name, , options]) => [name, options]),
    allowed: () => allowed.value.split("\n").filter((line) => line.trim()),
  };
}
