// The interest rates that groups are offered, as columns of a table.

import * as format from "../lib/format.js";
import { number } from "../lib/table.js";

export const hasOffers = (groups) => groups.some((group) => group.offered_rate);

function gapText(offered) {
  if (!offered) return format.MISSING;
  if (offered.is_reference) return "Reference";
  const interval = offered.gap_interval?.map(format.rateGap).join(" to ");
  return format.rateGap(offered.gap) + (interval ? ` (${interval})` : "");
}

/** `of` finds a row's group, and `when` tells one policy's columns from another's. */
export const offeredRateColumns = (of, when = "") => [
  number(`Offers${when}`, (row) => format.count(of(row).offered_rate?.offers ?? 0)),
  number(`Mean rate${when}`, (row) => format.rate(of(row).offered_rate?.mean)),
  number(`Gap in points${when} (95%)`, (row) => gapText(of(row).offered_rate)),
];
