// The decision log: its search form, its results and their export.

import { download, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { button, field, fields, form, input, select } from "../lib/forms.js";
import { horizonOf, period } from "../lib/horizon.js";
import { badge, card, link } from "../lib/layout.js";
import { go, to } from "../lib/links.js";
import { pagedList } from "../lib/paging.js";
import { deferred, empty } from "../lib/states.js";
import { number, records, text } from "../lib/table.js";

const PAGE = 25;
const ANY = ["", "Any"];

export async function decisionsView({ query }) {
  const typed = (name, type) => input({ type, value: query[name] });
  const chosen = (name, ...options) => select([ANY, ...options], query[name]);
  const verdicts = ["approve", "refer", "decline"].map((name) => [name, format.words(name)]);
  const id = input();
  const controls = [
    ["application_id", "Application id", typed("application_id")],
    ["customer_id", "Customer id", typed("customer_id")],
    ["model", "Model", await modelSelect(query.model)],
    ["decision", "Model's decision", chosen("decision", ...verdicts)],
    ["overridden", "Overridden", chosen("overridden", ["true", "Yes"], ["false", "No"])],
    ["trial", "Kind", chosen("trial", ["false", "Real"], ["true", "Trial"])],
    ["since", "From (UTC)", typed("since", "date")],
    ["until", "Through (UTC)", typed("until", "date")],
  ];
  // The address may hold filters that have no field here.
  const asked = () => ({
    ...query,
    ...Object.fromEntries(controls.map(([name, , { value }]) => [name, value.trim()])),
  });
  function showExported() {
    const searched = to.decisions(asked());
    if (id.isConnected && !id.value.trim() && searched !== to.decisions(query)) go(searched);
  }
  const action = () => go(id.value.trim() ? to.decision(id.value.trim()) : to.decisions(asked()));
  const filtered = Object.keys(query).length > 0;
  const nothing = filtered
    ? empty("No decision matches", "Ids must match in full. Try fewer filters.")
    : empty("No decisions yet", "Every application that a model scores is recorded here.");
  return [
    card(
      {},
      form(
        { submit: "Search", action, beside: filtered && link(to.decisions(), "Clear") },
        fields(
          field("Decision id", id),
          controls.map(([, label, control]) => field(label, control)),
        ),
      ),
    ),
    card(
      {
        title: "Newest first",
        actions: exportButton(() => ({ ...asked(), decision_id: id.value.trim() }), showExported),
      },
      deferred(async () => (await decisionList(query, "Show older")) ?? nothing),
    ),
  ];
}

export async function modelSelect(chosen, attributes) {
  const names = (await get("models", { archived: true })).models.map(({ name }) => name);
  const all = new Set([...names, ...(chosen ? [chosen] : [])]);
  return select([["", "All models"], ...all], chosen, attributes);
}

/** Saves the rows of `query()` as Excel expects them in the browser's language. */
export function exportButton(query, onSaved) {
  const decimal = (0.5).toLocaleString().includes(",") ? "," : ".";
  const save = () =>
    download("decisions/export", { ...query(), excel: true, decimal }, "decisions.csv");
  return button("Export CSV", () => save().then(onSaved));
}

/** Null if nothing matches. `extra` columns stand after the time. */
export async function decisionList(query, more, ...extra) {
  const { models } = await get("models", { archived: true });
  async function load(cursor) {
    const page = await get("decisions", { ...query, cursor, limit: PAGE });
    return { rows: page.decisions, next: page.next_cursor };
  }
  const draw = (rows) => decisionTable(rows, models, extra);
  return pagedList({ load, draw, noun: "decision", more });
}

function decisionTable(decisions, models, extra) {
  function pdWithPeriod({ pd, model: name, version }) {
    const model = models.find((candidate) => candidate.name === name);
    const horizon = horizonOf(model, version);
    return [format.probability(pd), horizon && h("p.hint", {}, period(horizon))];
  }
  const outcome = (row) => [
    badge(row.final_decision),
    row.overrides.length > 0 && badge("overridden"),
    row.trial && badge("trial"),
  ];
  return records(
    "Decisions",
    [
      text("Time", (row) =>
        h("a.whole", { href: to.decision(row.decision_id) }, format.moment(row.decided_at)),
      ),
      ...extra,
      text("Decision", outcome),
      text("Application", (row) => format.value(row.application_id)),
      text("Customer", (row) => format.value(row.customer_id)),
      text("Model", ({ model, version }) => `${model} v${version}`),
      number("Probability of default", pdWithPeriod),
      number("Score", ({ score }) => format.score(score)),
    ],
    decisions,
  );
}
