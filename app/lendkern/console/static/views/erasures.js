// Erasing a customer, the receipts, and the legal holds that prevent an erasure.

import { can, get, path, post, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { remember } from "../lib/drafts.js";
import * as format from "../lib/format.js";
import { button, confirm, field, fields, form, input, tick } from "../lib/forms.js";
import { badge, card, columns, link } from "../lib/layout.js";
import { go, to } from "../lib/links.js";
import { deferred, empty } from "../lib/states.js";
import { number, records, screenReaderOnly, text } from "../lib/table.js";
import { write } from "../lib/writes.js";

const LISTED = 50;

const customerInput = () => input({ required: true, maxlength: 256 });

export async function erasuresView() {
  const note = `The latest ${LISTED}. A receipt never names its customer.`;
  return [
    columns(erasureForm(), can("admin") && holds()),
    card({ title: "Receipts", note }, deferred(receipts)),
  ];
}

function erasureForm() {
  const [customer, modelsOnly] = [customerInput(), input({ type: "checkbox" })];
  const typed = remember("erasures", { customer, modelsOnly });
  async function ask() {
    const request = { customer_id: customer.value.trim(), models_only: modelsOnly.checked };
    const query = { customer_id: request.customer_id, count: true, limit: 1 };
    const { total } = await get("decisions", query);
    async function action() {
      const job = await post("erasures", request);
      typed.discard();
      go(to.job(job.id));
    }
    confirm(
      { title: `Erase ${request.customer_id}?`, submit: "Erase for good", action },
      h(
        "p",
        {},
        `This customer has ${format.counted(total, "recorded decision")}. `,
        request.models_only ? "Decisions are kept whole. " : "Decisions lose their inputs. ",
        "Every version that was fitted on the customer is retired, and one in service is refitted. ",
        "The decisions of a retired version, whoever they were about, can no longer be replayed.",
      ),
      h("p", {}, "This cannot be undone."),
    );
  }
  return card(
    { title: "Erase a customer", note: "From the decisions, the loan books and the models." },
    form(
      { submit: "Erase", action: ask, scope: "admin" },
      fields(field("Customer id", customer)),
      tick("Only from the models and their loan books", modelsOnly),
    ),
  );
}

async function receipts() {
  const { erasures } = await get("erasures", { limit: LISTED });
  if (!erasures.length) return empty("No erasures yet", "Each one leaves a receipt here.");
  return records(
    "Receipts",
    [
      text("Asked", (erasure) => link(to.job(erasure.id), format.moment(erasure.created_at))),
      text("Status", ({ status }) => badge(status)),
      number("Decisions erased", (erasure) => format.count(erasure.erased_decisions.length)),
      number("Versions retired", (erasure) => format.count(erasure.retired_versions.length)),
    ],
    erasures,
  );
}

function holds() {
  const [customer, reason] = [customerInput(), input({ required: true, maxlength: 1000 })];
  const draft = remember("holds", { customer, reason });
  const placeHold = () =>
    post("holds", { customer_id: customer.value.trim(), reason: reason.value });
  const action = () => write(placeHold, { done: () => "The hold is placed.", draft });
  return card(
    { title: "Legal holds", note: "A held customer is neither erased nor purged." },
    form(
      { submit: "Place hold", action },
      fields(field("Customer to hold", customer), field("Reason", reason)),
    ),
    deferred(holdTable),
  );
}

async function holdTable() {
  const { holds: activeHolds } = await get("holds");
  function askToRelease({ id, customer_id: customer }) {
    const action = () =>
      write(() => remove(path`holds/${id}`), { done: () => "The hold is released." });
    confirm(
      { title: `Release the hold on ${customer}`, submit: "Release", action },
      h("p", {}, "Without a hold, the customer's data can be erased or purged."),
    );
  }
  return (
    activeHolds.length > 0 &&
    records(
      "Legal holds",
      [
        text("Customer", (hold) => hold.customer_id),
        text("Why", ({ reason }) => reason),
        number(screenReaderOnly("Actions"), (hold) =>
          button("Release", () => askToRelease(hold), { kind: "small" }),
        ),
      ],
      activeHolds,
    )
  );
}
