import { h } from "./dom.js";

/** A column of text, and one of figures. `cell` turns a row into what is shown. */
export const text = (title, cell) => ({ title, cell, kind: "text" });
export const number = (title, cell) => ({ title, cell, kind: "number" });
export const graphic = (title, cell) => ({ title, cell, kind: "graphic" });

/** The first column names its row. Falsy columns are left out. */
export function table(label, columns, rows) {
  const shown = columns.filter(Boolean);
  const line = (row) => h("tr", {}, shown.map(({ cell, kind }, place) =>
    h(place ? `td.${kind}` : `th.${kind}`, { scope: place ? null : "row" }, cell(row))));
  return h("div.scroll", {},
    h("table", { "aria-label": label },
      h("thead", {}, h("tr", {}, shown.map(({ title, kind }) =>
        h(`th.${kind}`, { scope: "col" }, title)))),
      h("tbody", {}, rows.map(line))));
}

/** A title for screen readers alone. */
export const unseen = (title) => h("span.unseen", {}, title);

/** `button(row, label)` makes a button that shows its row's detail; `show(row)` does the same. */
export function picker(onPick) {
  const buttons = new Map();
  function show(row) {
    buttons.forEach((button, own) => button.setAttribute("aria-pressed", own === row));
    onPick(row);
  }
  function button(row, label) {
    buttons.set(row, h("button.link", { type: "button", onclick: () => show(row) }, label));
    return buttons.get(row);
  }
  return { button, show };
}
