// A model's versions: their roles, their figures side by side, and who changed what.

import { rocChart } from "../charts/roc.js";
import { can, get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { button, confirm, input } from "../lib/forms.js";
import { card, columns, link, warnings } from "../lib/layout.js";
import { go, to } from "../lib/links.js";
import { deferred, empty, slot } from "../lib/states.js";
import { number, records, table, text, unseen } from "../lib/table.js";
import { aliasButtons, roles } from "./aliases.js";
import { history } from "./history.js";

const TONES = ["blue", "orange", "purple", "good", "navy", "bad"];

const MEASURES = [
  ["AUC", ({ auc }) => format.ratio(auc)],
  ["95% interval", (report) => report.auc_interval?.map(format.ratio).join("–") ?? format.MISSING],
  ["Gini", ({ gini }) => format.ratio(gini)],
  ["KS", ({ ks }) => format.ratio(ks)],
  ["Brier score", ({ brier }) => format.ratio(brier)],
  ["Logistic AUC", ({ logistic }) => format.ratio(logistic?.auc)],
  ["Loans", ({ rows }) => format.count(rows)],
  ["Default rate", (report) => format.percent(report.default_rate)],
  ["Warnings", ({ warnings }) => warnings.length],
];

export async function versionsView({ id: name }) {
  const model = await get(path`models/${name}`);
  const versions = model.versions.toSorted((a, b) => b.version - a.version);
  const compared = new Set([
    ...Object.values(model.aliases),
    ...versions.slice(0, 2).map((v) => v.version),
  ]);
  const comparison = slot();
  const compare = () =>
    comparison.load(() =>
      sideBySide(
        name,
        [...compared].sort((a, b) => a - b),
      ),
    );
  const choice = ({ version }) =>
    input({
      type: "checkbox",
      checked: compared.has(version),
      "aria-label": `Compare version ${version}`,
      onchange() {
        if (!compared.delete(version)) compared.add(version);
        compare();
      },
    });
  compare();
  const actions = [
    can("train") && h("a.button", { href: to.train(name) }, "Train on a new file"),
    button("Retrain", () => askToRetrain(name), { scope: "train" }),
  ];
  return [
    warnings(model.warnings),
    card(
      { title: "Versions", note: "A new version serves only once it is promoted.", actions },
      records(
        "Versions",
        [
          text("Version", (row) =>
            h(
              "span.tick",
              {},
              choice(row),
              link(to.report(name, row.version), `Version ${row.version}`),
            ),
          ),
          text("Role", (row) => roles(model, row)),
          text("Origin", (row) => [
            `${format.words(row.origin)}, ${row.method}`,
            h("p.hint", {}, format.moment(row.created_at)),
          ]),
          number("AUC", ({ auc }) => format.ratio(auc)),
          number(unseen("Actions"), (row) => h("div.actions", {}, aliasButtons(model, row))),
        ],
        versions,
      ),
    ),
    comparison,
    card(
      { title: "Latest changes" },
      deferred(() => history(name)),
    ),
  ];
}

function askToRetrain(name) {
  const action = async () => go(to.job((await post(path`models/${name}/retrain`)).id));
  confirm(
    { title: `Retrain ${name}`, submit: "Retrain", action },
    h(
      "p",
      {},
      "A new version is fitted on the stored loans and the decisions that have outcomes. ",
      "The champion goes on serving.",
    ),
  );
}

async function sideBySide(name, numbers) {
  if (!numbers.length)
    return card({}, empty("Nothing to compare", "Tick the versions to compare."));
  const reports = await Promise.all(
    numbers.map((n) => get(path`models/${name}/versions/${n}/report`)),
  );
  const tiny = reports.some(({ validation }) => validation === null);
  const curves = reports.map(({ roc, validation }, place) => ({
    name: `Version ${numbers[place]}${validation === null ? " (training rows)" : ""}`,
    tone: TONES[place % TONES.length],
    roc,
  }));
  const note = `Each on its own held-out loans.${tiny ? " A dash means too few loans to tell." : ""}`;
  return columns(
    card(
      { title: "Side by side", note },
      table(
        "Side by side",
        [
          text("Measure", ([label]) => label),
          ...reports.map((report, place) =>
            number(`Version ${numbers[place]}`, ([, of]) => of(report)),
          ),
        ],
        MEASURES,
      ),
    ),
    card(
      { title: "ROC curves", note: "Nearer the top left corner is better." },
      rocChart(curves, 330),
    ),
  );
}
