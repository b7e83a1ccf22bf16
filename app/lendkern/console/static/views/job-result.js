// The result of a finished job: a trained version, or an erasure's receipt.

import { can, get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { facts, link, notice, warnings } from "../lib/layout.js";
import { to } from "../lib/links.js";

const UNSEARCHED = {
  imported: "it was imported without its loans",
  no_id_column: "it has no column of customer ids",
  damaged: "its files are damaged",
};

/** The version that stands for this one today: itself, or the last of its refits. */
function latestRefit(model, number) {
  const refit = model.versions.find(
    (version) => version.origin === "refitted" && version.parent === number,
  );
  return refit ? latestRefit(model, refit.version) : number;
}

function describeRole(model, number) {
  const held = Object.keys(model.aliases).filter((alias) => model.aliases[alias] === number);
  if (held.length) return `is the ${held.join(" and the ")}`;
  if (!model.versions.find(({ version }) => version === number).retired_at) {
    return "serves only once it is promoted";
  }
  const refit = latestRefit(model, number);
  return `has been retired${refit === number ? "" : `; its refit, version ${refit}, ${describeRole(model, refit)}`}`;
}

export async function trainingResult({ model: name, version }) {
  if (!can("read")) return notice("good", `Version ${version} of ${name} was made.`);
  const route = path`models/${name}`;
  const [model, report] = await Promise.all([
    get(route),
    get(`${route}/versions/${version}/report`),
  ]);
  const retired = model.versions.find((entry) => entry.version === version).retired_at;
  return [
    warnings(report.warnings),
    notice(
      retired ? "info" : "good",
      `Version ${version} of ${name} ${retired ? "was made" : "is ready"}. It ${describeRole(model, version)}.`,
    ),
    h(
      "div.actions",
      {},
      h("a.button.primary", { href: to.report(name, version) }, "Open the report"),
      h("a.button", { href: to.model(name) }, "Compare versions"),
    ),
  ];
}

/** An erasure's receipt. A failed one has changed things too. */
export async function erasureReceipt(changes) {
  const { retired_versions: retired, unsearched_versions: unsearched } = changes;
  const names = can("read") ? [...new Set(retired.map(({ model }) => model))] : [];
  const models = await Promise.all(
    names.map((name) => get(path`models/${name}`).catch(() => null)),
  );
  function retirementItem({ model: name, version, replaced_by: refit }) {
    const model = models.find((candidate) => candidate?.name === name);
    return h(
      "li",
      {},
      `Version ${version} of ${name} was retired.`,
      refit && [" Its refit, ", link(to.report(name, refit), `version ${refit}`)],
      refit && `, ${model ? describeRole(model, refit) : "took its place"}.`,
    );
  }
  const unsearchedWarning = ({ model, version, cause }) => ({
    message: `Version ${version} of ${model} may still hold the customer: ${UNSEARCHED[cause]}.`,
  });
  return [
    retired.length
      ? h("ul", {}, retired.map(retirementItem))
      : h("p", {}, "No version was retired."),
    facts([
      ["Decisions erased", format.count(changes.erased_decisions.length)],
      ["Decisions that lost a link", format.count(changes.unlinked_decisions.length)],
      ["Provisions that lost an id", format.count(changes.provisions?.length ?? 0)],
      ["Decisions that no longer replay", format.count(changes.unreplayable_decisions)],
    ]),
    warnings(unsearched.map(unsearchedWarning)),
  ];
}
