// A long list that loads one page of rows at a time.

import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { button } from "./forms.js";
import { stack } from "./layout.js";

/**
 * `load(cursor)` resolves to `{ rows, next }`, and `draw(rows)` makes their table. `more` labels
 * the button for the next page. With no rows at all, this resolves to null.
 */
export async function pagedList({ load, draw, noun, more }) {
  const [element, loaded] = [stack(), []];
  async function extend(cursor) {
    const { rows, next } = await load(cursor);
    const known = loaded.length;
    loaded.push(...rows);
    fill(
      element,
      draw(loaded),
      h(
        "div.actions",
        {},
        next && button(more, () => extend(next)),
        h("span.muted", {}, `${format.counted(loaded.length, noun)} shown`),
      ),
    );
    const first = cursor && element.querySelectorAll("tbody th")[known];
    if (first) (first.querySelector("a") ?? Object.assign(first, { tabIndex: -1 })).focus();
  }
  await extend();
  return loaded.length ? element : null;
}
