// An ordered list of small forms, which a person adds to, reorders and removes from.

import { fill, h } from "./dom.js";
import { asTyped, Typed } from "./drafts.js";
import { nameKey } from "./format.js";
import { button, fields } from "./forms.js";
import { toFormWording } from "./messages.js";

const TWIN = "An earlier row has this name.";

/**
 * `make(start)` gives a row's `{ controls, value }`, with the controls' fields under the API's names.
 * Changes to the list itself fire "input". `mark(faults)` takes the faults of this list, shows each
 * under its row, and returns those that have none.
 */
export function rowList(noun, starts, make, locate = byRowNumber) {
  const [list, rows] = [h("div.stack"), []];

  function arrange(focused) {
    for (const [index, { element }] of rows.entries()) element.ariaLabel = `${noun} ${index + 1}`;
    fill(
      list,
      rows.map(({ element }) => element),
    );
    focused?.focus();
    if (focused) list.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function add(start) {
    const { controls, value } = make(start);
    const row = { controls, value, problem: h("p.fault", { role: "status" }) };
    function raise() {
      const index = rows.indexOf(row);
      if (index > 0) rows.splice(index - 1, 2, row, rows[index - 1]);
      arrange(up);
    }
    function remove() {
      rows.splice(rows.indexOf(row), 1);
      arrange(more);
    }
    const up = button("Move up", raise, { kind: "small" });
    row.element = h(
      "div.stack.entry",
      { role: "group" },
      fields(Object.values(controls)),
      row.problem,
      h("div.actions", {}, up, button("Remove", remove, { kind: "small" })),
    );
    rows.push(row);
    return row.element;
  }

  const more = button(`Add ${noun.toLowerCase()}`, () =>
    arrange(add({}).querySelector("input, select")),
  );
  starts.forEach(add);
  arrange();
  return {
    element: h("div.stack", {}, list, h("div.actions", {}, more)),
    values: () => rows.map(({ value }) => value()),
    rows,
    mark(faults) {
      const placed = rows.flatMap((row, index) => {
        const rowFaults = faults.filter((fault) => locate(fault, row, index) !== undefined);
        const messages = rowFaults.map((fault) =>
          faultOf(row.controls[locate(fault, row, index)], fault),
        );
        fill(row.problem, messages.filter(Boolean).join("; "));
        return rowFaults;
      });
      return faults.filter((fault) => !placed.includes(fault));
    },
  };
}

/** A fault under its field's label, unless the field itself says what is wrong. */
function faultOf(field, { message }) {
  if (!field) return toFormWording(message);
  const label = field.querySelector("label").textContent;
  const control = field.querySelector("input, select, textarea");
  if (control.validity.customError) return null;
  return `${label}: ${control.validity.valueMissing ? "is needed" : toFormWording(message)}`;
}

// Which of a row's controls a fault is about: "" for the whole row, and undefined for another's.
const byRowNumber = ({ row, field }, _, index) =>
  row === index + 1 ? (field.split(".")[1] ?? "") : undefined;

function byName({ field }, { value, controls }) {
  const [within, [name]] = [field.replace(/^\w+\./, ""), value()];
  return ["", ...Object.keys(controls)].find((part) => within === name + (part && `.${part}`));
}

/**
 * A list that stands for an object. A row starts from `[name, value]` and gives the same, and the
 * control for its name is `"[key]"`, as in the API's faults. No two rows may have one name.
 */
export function namedList(noun, start, make) {
  const list = rowList(
    noun,
    asTyped(start, Object.entries),
    (entry) => make(Array.isArray(entry) ? entry : []),
    byName,
  );
  function refuseTwins() {
    const names = list.values().map(([name]) => nameKey(name));
    list.rows.forEach(({ controls: { "[key]": field } }, index) => {
      const isTwin = names[index] && names.indexOf(names[index]) < index;
      field.querySelector("input").setCustomValidity(isTwin ? TWIN : "");
      field.querySelector(".fault")?.remove();
      if (isTwin) field.append(h("p.remark.fault", {}, TWIN));
    });
  }
  list.element.addEventListener("input", refuseTwins);
  refuseTwins();
  return { ...list, values: () => new Typed(list.values(), Object.fromEntries(list.values())) };
}
