// Approval rates by group, over the decisions as they were finally made.

import { barScale } from "../charts/bars.js";
import { get, path } from "../lib/api.js";
import * as format from "../lib/format.js";
import { field, fields, form, input, select } from "../lib/forms.js";
import { badge, card, figures, warnings } from "../lib/layout.js";
import { go, to } from "../lib/links.js";
import { numberText, readNumbers, withParser } from "../lib/numbers.js";
import { deferred, empty, noChampion } from "../lib/states.js";
import { graphic, number, records, screenReaderOnly, text } from "../lib/table.js";
import { versionOptions } from "./aliases.js";
import { hasOffers, offeredRateColumns } from "./offered-rates.js";

const NOTE =
  "A ratio is a group’s approval rate over the reference group’s. It shows a difference, and " +
  "neither its cause nor whether it is lawful.";

export async function fairnessView({ id: name, query }) {
  const route = path`models/${name}`;
  const model = await get(route);
  const shown = query.version ?? model.aliases.champion;
  if (!shown) return noChampion(model.archived_at);
  const [policy, { features }] = await Promise.all([
    get(`${route}/policy`),
    get(route + path`/versions/${shown}`),
  ]);
  const policies = Array.from({ length: policy.version }, (_, index) => policy.version - index);
  const sent = Object.values(features).filter(({ expression }) => !expression);
  const controls = {
    version: select([["", "All"], ...versionOptions(model)], query.version),
    policy_version: select([["", "All"], ...policies], query.policy_version),
    since: input({ type: "date", value: query.since }),
    until: input({ type: "date", value: query.until }),
    column: select([["", "Audit columns"], ...sent.map((column) => column.name)], query.column),
    bands: bandsInput(query.bands),
    reference: input({ value: query.reference, maxlength: 1000 }),
  };
  const chosen = () =>
    Object.fromEntries(
      Object.entries(controls).map(([key, control]) => [
        key,
        control.read?.()?.join(",") ?? control.value,
      ]),
    );
  controls.column.addEventListener("change", () => {
    controls.bands.value = controls.reference.value = ""; // they were another column's
    controls.bands.read();
  });
  const asked = Object.fromEntries(Object.keys(controls).map((key) => [key, query[key]]));
  return [
    card(
      {},
      form(
        { submit: "Show", action: () => go(to.model(name, "fairness", chosen())) },
        fields(
          field("Version", controls.version),
          field("Policy", controls.policy_version),
          field("From (UTC)", controls.since),
          field("Through (UTC)", controls.until),
        ),
        fields(
          field("Column", controls.column),
          field("Bands", controls.bands, "Where a number’s groups begin, as in: 25; 40; 60"),
          field("Reference group", controls.reference, "Its name, or a value in it."),
        ),
      ),
    ),
    deferred(async () => asDecided(await get(`${route}/fairness`, asked))),
  ];
}

function bandsInput(inAddress) {
  const written = (numbers) => numbers.map(numberText).join("; ");
  const control = withParser(
    input({ value: inAddress && written(inAddress.split(",").map(Number)) }),
    (text) => readNumbers(text, "edge"),
    (numbers, typed) => written(numbers) !== typed && `Read as ${written(numbers)}`,
  );
  control.objection = (numbers) =>
    numbers?.some((edge, index) => edge <= numbers[index - 1]) && "Put the lowest first.";
  return control;
}

function asDecided({ decisions, overridden, erased, threshold, columns, warnings: notices }) {
  if (!decisions) {
    const gone = erased ? ` Nor do erased ones, of which there are ${format.count(erased)}.` : "";
    return card({}, empty("No decisions to compare", `Trials do not count.${gone}`));
  }
  return [
    warnings(notices),
    figures(
      ["Decisions", format.count(decisions), `${format.count(overridden)} overridden`],
      ["Erased", format.count(erased), "Left out: their group is not known"],
      ["Threshold", format.plain(threshold), "A lower ratio warns"],
    ),
    Object.entries(columns).map(([name, groups]) =>
      card(
        { title: `By ${name}`, note: NOTE },
        groupTable(name, groups, threshold),
        hasOffers(groups) && rateTable(name, groups),
      ),
    ),
  ];
}

function groupTable(name, groups, threshold) {
  const bar = barScale([1, ...groups.map(({ approval_rate: rate }) => rate)]);
  return records(
    `Approvals by ${name}`,
    [
      text("Group", ({ group }) => group),
      number("Decisions", ({ decisions }) => format.count(decisions)),
      number("Still referred", ({ referred }) => format.count(referred)),
      number("Approved", ({ approval_rate: rate }) => format.percent(rate)),
      graphic(screenReaderOnly("Size"), ({ approval_rate: rate }) => bar(0, rate, "blue")),
      number("Ratio (95%)", ratioText),
      text("Against the threshold", (group) => standing(group, threshold)),
    ],
    groups,
  );
}

const rateTable = (name, groups) =>
  records(
    `Offered rates by ${name}`,
    [text("Group", ({ group }) => group), ...offeredRateColumns((group) => group)],
    groups,
  );

export function ratioText({ ratio, ratio_interval: interval, is_reference: isReference }) {
  if (isReference) return "Reference";
  if (ratio === null) return format.MISSING;
  return `${format.ratio(ratio)} (${interval.map((end) => format.ratio(end)).join(" to ")})`;
}

function standing({ ratio, ratio_interval: interval, is_reference: isReference }, threshold) {
  if (isReference || ratio === null) return format.MISSING;
  if (interval[1] < threshold) return badge("alert", "Below");
  if (ratio < threshold) return badge("warn", "Below, may be chance");
  return interval[0] < threshold ? badge("unsure", "Above, may be chance") : badge("ok", "Above");
}
