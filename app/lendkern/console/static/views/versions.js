// A model's versions: their roles, their figures side by side, and who changed what.

import { can, get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { button, confirm, input } from "../lib/forms.js";
import { period } from "../lib/horizon.js";
import { card, link, warnings } from "../lib/layout.js";
import { go, to } from "../lib/links.js";
import { deferred, slot } from "../lib/states.js";
import { number, records, screenReaderOnly, text } from "../lib/table.js";
import { aliasButtons, roles } from "./aliases.js";
import { archiveButton, idleNotice } from "./archive.js";
import { waitingNotice } from "./changes.js";
import { sideBySide } from "./comparison.js";
import { history } from "./history.js";

export async function versionsView({ id: name }) {
  const [model, waiting] = await Promise.all([get(path`models/${name}`), waitingNotice(name)]);
  const versions = model.versions.toSorted((a, b) => b.version - a.version);
  const compared = new Set([
    ...Object.values(model.aliases),
    ...versions.slice(0, 2).map((v) => v.version),
  ]);
  const comparison = slot();
  const compare = () =>
    comparison.load(() =>
      sideBySide(
        model,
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
    archiveButton(model),
  ];
  return [
    idleNotice(model),
    waiting,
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
          text("Probability of default", ({ horizon }) => period(horizon)),
          number("AUC on its own loans", ({ auc }) => format.ratio(auc)),
          number(screenReaderOnly("Actions"), (row) =>
            h("div.actions", {}, aliasButtons(model, row)),
          ),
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
