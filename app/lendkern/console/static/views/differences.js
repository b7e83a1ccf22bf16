// A table of the differences between two policies, or those that a pending change would make.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { label } from "../lib/messages.js";
import { empty } from "../lib/states.js";
import { records, text } from "../lib/table.js";

const CUTOFFS = ["approve_below", "decline_from"];
const SHARES = [...CUTOFFS, "below", "share"];

/** Nothing is rounded: an approver signs for these very figures. */
function exactly(value, name) {
  if (value === null) return CUTOFFS.includes(name) ? "Default" : format.MISSING;
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (typeof value !== "object") return SHARES.includes(name) ? format.share(value) : `${value}`;
  if (Array.isArray(value)) return value.join(", ") || "None";
  const line = ([key, inner]) =>
    name === "terms" // the lender's own names and values
      ? h("div.exact", {}, `${key} = ${JSON.stringify(inner)}`)
      : h("div.exact", {}, `${label(key)}: `, exactly(inner, key));
  return Object.keys(value).length ? Object.entries(value).map(line) : "None";
}

function partName({ part, name }) {
  if (part === "aliases") return format.words(name);
  if (part === "admin_keys") return "Admin key";
  return [label(part), name && `: ${name}`];
}

export function differenceTable(differences, title = "Differences") {
  if (!differences.length) return empty("No difference", "Everything is as it was.");
  return records(
    title,
    [
      text("Part", partName),
      text("Before", ({ part, before }) => exactly(before, part)),
      text("After", ({ part, after }) => exactly(after, part)),
    ],
    differences,
  );
}
