// The list of models, and the latest jobs.

import { can, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { badge, card, link } from "../lib/layout.js";
import { to } from "../lib/links.js";
import { empty } from "../lib/states.js";
import { number, records, text } from "../lib/table.js";

export async function modelsView() {
  const [{ models: all }, { jobs }] = await Promise.all([
    get("models", { archived: true }),
    get("jobs", { limit: 8 }),
  ]);
  const [archived, models] = [true, false].map((is) => all.filter((m) => !!m.archived_at === is));
  const train = can("train") && h("a.button.primary", { href: to.train() }, "Train a model");
  const none = archived.length ? "No model is in service" : "No models yet";
  return [
    models.length
      ? card(
          { title: "In service", note: "Each model with its champion.", actions: train },
          modelTable(models),
        )
      : card({}, empty(none, "A model is trained on a file of past loans.", train)),
    archived.length > 0 && card({ title: "Archived" }, archivedTable(archived)),
    jobs.length > 0 && card({ title: "Latest jobs" }, jobTable(jobs)),
  ];
}

function modelTable(models) {
  const rows = models.map((model) => ({
    ...model,
    ...(model.versions.find(({ version }) => version === model.aliases.champion) ??
      model.versions.at(-1)),
  }));
  const candidates = ({ aliases }) =>
    ["challenger", "shadow"]
      .filter((alias) => aliases[alias])
      .map((alias) => badge(alias, `${format.words(alias)} v${aliases[alias]}`));
  return records(
    "Models",
    [
      text("Model", ({ name }) => link(to.model(name), h("strong", {}, name))),
      text("Serving", (row) => [
        row.aliases.champion
          ? badge("champion", `Champion v${row.version}`)
          : badge("none", "No champion yet"),
        candidates(row),
      ]),
      text("Method", ({ method }) => method),
      number("AUC", ({ auc }) => format.ratio(auc)),
      number("Loans", (row) => format.count(row.rows)),
      number("Versions", ({ versions }) => versions.length),
      number("Created", (row) => format.moment(row.created_at)),
    ],
    rows,
  );
}

const archivedTable = (models) =>
  records(
    "Archived models",
    [
      text("Model", ({ name }) => link(to.model(name), name)),
      number("Archived", (model) => format.moment(model.archived_at)),
    ],
    models,
  );

function jobTable(jobs) {
  return records(
    "Jobs",
    [
      text("Job", ({ id, kind }) => link(to.job(id), format.words(kind))),
      text("Model", ({ model }) => format.value(model)),
      text("Status", ({ status }) => badge(status)),
      number("Started", (job) => format.moment(job.created_at)),
    ],
    jobs,
  );
}
