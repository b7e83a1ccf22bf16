// An ordered list of small forms, which a person adds to, reorders and removes from.

import { fill, h } from "./dom.js";
import { button, fields } from "./forms.js";
import { faultText } from "./messages.js";

/**
 * `make(start)` gives a row's `{ controls, value }`. Changes to the list itself fire "input".
 * `mark(faults)` shows each fault, whose `row` counts from 1, under its row.
 */
export function rowList(noun, starts, make) {
  const [list, rows] = [h("div.stack"), []];

  function arrange(focused) {
    rows.forEach(({ element }, place) => (element.ariaLabel = `${noun} ${place + 1}`));
    fill(
      list,
      rows.map(({ element }) => element),
    );
    focused?.focus();
    if (focused) list.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function add(start) {
    const { controls, value } = make(start);
    const row = { value, problem: h("p.fault", { role: "status" }) };
    function raise() {
      const place = rows.indexOf(row);
      if (place > 0) rows.splice(place - 1, 2, row, rows[place - 1]);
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
      fields(controls),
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
    mark(faults) {
      rows.forEach(({ problem }, place) => {
        const own = faults.filter(({ row }) => row === place + 1);
        fill(
          problem,
          own
            .map(({ field, message }) =>
              faultText({ field: field.split(".")[1], message }, "invalid_policy"),
            )
            .join("; "),
        );
      });
    },
  };
}
