// The provisions page: value a running book, and open earlier valuations.

import { get, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { card, link } from "../lib/layout.js";
import { to } from "../lib/links.js";
import { deferred, empty, noChampion } from "../lib/states.js";
import { number, records, text } from "../lib/table.js";
import { jobCard } from "./job.js";
import { provisionForm } from "./provision-form.js";
import { provisionSummary } from "./provision-summary.js";

const LISTED = 24;
const TRAIN_WITH =
  "Train a timed version, with running loans or an end date, and a term. Under “Money”, choose " +
  "the amount lent, the interest rate and the loss on a default.";

/** `run` names a valuation to show in place of the form. */
export async function provisionsView({ id: name, query: { run } }) {
  const route = path`models/${name}`;
  const latest = async () => (await get(`${route}/provisions`, { limit: LISTED })).provisions;
  if (run) {
    const provision = await get(route + path`/provisions/${run}`);
    return [
      h("p", {}, link(to.model(name, "provisions"), "All valuations")),
      card({ title: "Valuation" }, provisionSummary(provision)),
    ];
  }
  const [model, runs] = await Promise.all([get(route), latest()]);
  const { champion } = model.aliases;
  const spec = champion && (await get(`${route}/versions/${champion}`)).spec;
  const progress = h("div.slot", { tabindex: -1 });
  const earlier = deferred(async () => runTable(runs));

  function onStart(job) {
    const onEnd = () => earlier.load(async () => runTable(await latest()));
    fill(progress, jobCard(job, { onEnd })).focus();
  }

  function valuation() {
    if (!champion) return noChampion(model.archived_at);
    if (spec.loan?.rate) return provisionForm(name, champion, runs[0]?.options, onStart);
    const train = link(to.train(name), "Train on a new file");
    return card({}, empty(`Version ${champion} cannot value loans`, TRAIN_WITH, train));
  }

  return [valuation(), progress, card({ title: "Valuations", note: "The newest first." }, earlier)];
}

function runTable(runs) {
  if (!runs.length) return empty("No valuations yet", "Each one leaves its summary here.");
  return records(
    "Valuations",
    [
      text("As of", ({ model, id, options }) =>
        link(to.model(model, "provisions", { run: id }), options.as_of),
      ),
      text("File", (run) => format.value(run.file_name)),
      number("Version", ({ version }) => version),
      number("Loans", ({ total }) => format.count(total.loans)),
      number("Balance", ({ total }) => format.count(total.balance)),
      number("Provision", ({ total }) => format.count(total.provision)),
      number("Coverage", ({ total }) => format.probability(total.coverage)),
      number("Started", (run) => format.moment(run.created_at)),
    ],
    runs,
  );
}
