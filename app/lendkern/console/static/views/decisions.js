// Searching the record, and the referrals that wait for a person.

import { download, get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { button, field, fields, form, input, select } from "../lib/forms.js";
import { badge, card, link, stack } from "../lib/layout.js";
import { go, OPEN_REFERRALS, to } from "../lib/links.js";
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
  const asked = () =>
    Object.fromEntries(controls.map(([name, , { value }]) => [name, value.trim()]));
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
      { title: "Newest first", actions: exportButton(query) },
      deferred(() => results(query, nothing)),
    ),
  ];
}

export async function referralsView({ query: { model } }) {
  const query = { ...OPEN_REFERRALS, model };
  const choice = await modelSelect(model, {
    "aria-label": "Model",
    onchange: () => go(to.referrals({ model: choice.value })),
  });
  const nothing = empty("No open referrals", "Applications that a model refers wait here.");
  const note = "Open one to approve or decline it. Trials are left out.";
  return card(
    { title: "Waiting for a person", note, actions: [choice, exportButton(query)] },
    deferred(() => results(query, nothing)),
  );
}

async function modelSelect(chosen, attributes) {
  const { models } = await get("models");
  return select([["", "All models"], ...models.map(({ name }) => name)], chosen, attributes);
}

const exportButton = (query) =>
  button("Export CSV", () => download("decisions/export", query, "decisions.csv"));

async function results(query, nothing) {
  const [element, found] = [stack(), []];
  async function extend(cursor) {
    const page = await get("decisions", { ...query, cursor, limit: PAGE });
    const known = found.length;
    found.push(...page.decisions);
    fill(
      element,
      decisionTable(found),
      h(
        "div.actions",
        {},
        page.next_cursor && button("Show older", () => extend(page.next_cursor)),
        h("span.muted", {}, `${format.counted(found.length, "decision")} shown`),
      ),
    );
    if (cursor) element.querySelectorAll("tbody a")[known]?.focus();
  }
  await extend();
  return found.length ? element : nothing;
}

function decisionTable(decisions) {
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
      text("Decision", outcome),
      text("Application", (row) => format.value(row.application_id)),
      text("Customer", (row) => format.value(row.customer_id)),
      text("Model", ({ model, version }) => `${model} v${version}`),
      number("PD", ({ pd }) => format.probability(pd)),
      number("Score", ({ score }) => format.score(score)),
    ],
    decisions,
  );
}
