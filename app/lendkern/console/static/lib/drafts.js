// What a person has typed and not yet sent. It outlives its view, and ends at a reload or on
// signing out: applicants' values are never put in the browser's storage.

import { session } from "./api.js";

const drafts = new Map();
session.addEventListener("change", () => drafts.clear());

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/**
 * The state of the form called `key`, whose fields the service holds as `stored`. The form is drawn
 * from `start`. `overtaken` names the restored fields that someone else has changed since.
 */
export function draft(key, stored = {}) {
  const { changes: earlier = {}, basis: then } = drafts.get(key) ?? {};
  const restored = Object.keys(earlier);
  const basis = { ...stored, ...Object.fromEntries(restored.map((name) => [name, then[name]])) };
  let changes = earlier;
  const keep = (more) => drafts.set(key, { changes: (changes = { ...changes, ...more }), basis });
  return {
    start: { ...stored, ...earlier },
    restored: restored.length > 0,
    overtaken: restored.filter((name) => !same(basis[name], stored[name])),
    changes: () => changes,
    keep,
    discard: () => drafts.delete(key),
    /** Keep those of `values()` that differ from the start, whenever `element` is edited. */
    follow(element, values) {
      const first = values();
      function update() {
        const moved = Object.entries(values()).filter(([name, own]) => !same(own, first[name]));
        changes = earlier;
        keep(Object.fromEntries(moved));
      }
      for (const type of ["input", "change"]) element.addEventListener(type, update);
      return element;
    },
  };
}
