// One recorded decision: what it said, its inputs, replay and overrides.

import { can, get, path, post, postOnce } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { button, field, fields, form, input, select } from "../lib/forms.js";
import { badge, card, columns, facts, link, notice, stack } from "../lib/layout.js";
import { go, OPEN_REFERRALS, refresh, to } from "../lib/links.js";
import { empty, slot, toast } from "../lib/states.js";
import { verdict } from "./verdict.js";

const STORED_NAME = "lendkern.reviewer";

export async function decisionView({ id }) {
  const route = path`decisions/${id}`;
  const decision = await get(route);
  const { wording } = await get(path`models/${decision.model}/reasons`).catch(() => ({}));
  return [
    decision.trial &&
      notice("info", "This was a trial. It stays out of monitoring and retraining."),
    columns(
      verdict(decision),
      stack(overrides(decision, route, wording), inputs(decision), record(decision, route)),
    ),
  ];
}

function overrides(decision, route, wording = {}) {
  const choice = select(
    [
      ["", "Choose"],
      ["approve", "Approve"],
      ["decline", "Decline"],
    ],
    "",
    { required: true },
  );
  const by = input({ required: true, maxlength: 256, value: sessionStorage.getItem(STORED_NAME) });
  const reason = h("textarea", { required: true, maxlength: 1000, rows: 2 });
  const codes = [1, 2, 3, 4].map(() => select([["", "None"], ...Object.entries(wording)], ""));
  const otherwise = decision.reasons.length
    ? "Without any, the model's reasons stand."
    : "The model gave none, so choose at least one.";
  const toSend = fields(
    codes.map((code, place) => field(`To send, ${place + 1}`, code, place === 0 && otherwise)),
  );
  function arrange() {
    toSend.hidden = choice.value !== "decline" || decision.applicant === null;
  }
  choice.addEventListener("change", arrange);
  arrange();
  const submit = postOnce();
  async function action() {
    await submit(`${route}/override`, {
      decision: choice.value,
      by: by.value.trim(),
      reason: reason.value,
      reason_codes: toSend.hidden ? [] : codes.map(({ value }) => value).filter(Boolean),
    });
    sessionStorage.setItem(STORED_NAME, by.value);
    toast("The override is recorded.");
    refresh();
  }
  const worked = decision.decision === "refer" && decision.overrides.length > 0;
  const actions = worked && button("Next referral", () => openNextReferral(decision.model));
  return card(
    { title: "Override", note: "The model's decision stays on record beside yours.", actions },
    decision.overrides.map((past) =>
      h(
        "div.override",
        {},
        h("p", {}, badge(past.decision), h("strong", {}, past.by)),
        h("p", {}, past.reason),
        h("p.hint", {}, format.moment(past.at)),
      ),
    ),
    form(
      { submit: "Record override", action, scope: "score" },
      fields(field("Your decision", choice), field("Your name", by)),
      field("Reason", reason),
      toSend,
    ),
  );
}

async function openNextReferral(model) {
  const {
    decisions: [next],
  } = await get("decisions", { ...OPEN_REFERRALS, model, limit: 1 });
  go(next ? to.decision(next.decision_id) : to.referrals({ model }));
}

function inputs({ applicant, links, model, version, decision_id: from }) {
  if (applicant === null) {
    return card(
      { title: "Applicant" },
      empty("The inputs were erased", "The decision itself is kept."),
    );
  }
  const actions =
    can("score") &&
    h("a.button", { href: to.model(model, "try", { version, from }) }, "Try changes");
  return card(
    { title: "Applicant", actions },
    facts([
      ...Object.entries(applicant).map(([name, value]) => [
        name,
        value === null ? h("span.muted", {}, "Not supplied") : format.value(value),
      ]),
      ...links.map((own) => ["Linked to", `${own.to} (weight ${own.weight})`]),
    ]),
  );
}

function record(decision, route) {
  const { model, version, alias, customer_id: customer } = decision;
  const result = slot();
  const replay = () =>
    result.load(async () => replayed(await post(`${route}/replay`)), "Replaying");
  return card(
    { title: "Record", actions: decision.applicant !== null && button("Replay", replay) },
    result,
    facts([
      ["Decided", format.moment(decision.decided_at)],
      ["Application", decision.application_id],
      ["Customer", customer && link(to.decisions({ customer_id: customer }), customer)],
      [
        "Model",
        [link(to.report(model, version), `${model}, version ${version}`), alias && ` (${alias})`],
      ],
      ["Fallback", decision.fallback && format.words(decision.fallback)],
      ["Outcome", format.outcome(decision.bad)],
      ["Policy", decision.policy_version],
      ["Decision id", h("code", {}, decision.decision_id)],
      ["Model digest", h("code", {}, decision.model_digest)],
    ]),
  );
}

function replayed({ matches, differences, original, replayed: again }) {
  const change = (name) => [
    name,
    `${format.value(original[name])} is now ${format.value(again[name])}`,
  ];
  return h(
    "div",
    { role: "status" },
    matches
      ? notice("good", "The replay matches: the same decision, points and reasons.")
      : notice(
          "bad",
          h("p", {}, "The replay differs from the record."),
          facts(differences.map(change)),
        ),
  );
}
