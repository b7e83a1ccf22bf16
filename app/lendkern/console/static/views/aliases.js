// Which version serves: showing it and changing it.

import { path, post, put, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { button, confirm, field, numberInput } from "../lib/forms.js";
import { badge } from "../lib/layout.js";
import { refresh } from "../lib/links.js";
import { toast } from "../lib/states.js";

const aliasesOf = (model, version) =>
  Object.keys(model.aliases).filter((alias) => model.aliases[alias] === version);

export function roles(model, { version, retired_at: retired }) {
  const share = ` ${format.axisPercent(model.challenger_share)}`;
  return [
    aliasesOf(model, version).map((alias) =>
      badge(alias, format.words(alias) + (alias === "challenger" ? share : "")),
    ),
    retired && badge("retired"),
  ];
}

/** Options for choosing among `versions`, newest first. */
export function versionOptions(model, versions = model.versions) {
  return versions
    .map(({ version }) => version)
    .sort((a, b) => b - a)
    .map((version) => [version, [`Version ${version}`, ...aliasesOf(model, version)].join(", ")]);
}

export function aliasButtons(model, { version, retired_at: retired }) {
  const { champion } = model.aliases;
  if (retired || version === champion) return null;
  const route = (alias) => path`models/${model.name}/aliases/${alias}`;

  function change(label, request, done, ...content) {
    const action = () =>
      request()
        .then(() => toast(done))
        .then(refresh);
    const ask = () =>
      confirm({ title: `${label}: version ${version}`, submit: label, action }, content);
    return button(label, ask, { scope: "admin", kind: "small" });
  }

  function candidate(alias, effect, control, details = () => ({})) {
    const holder = model.aliases[alias];
    if (holder === version) {
      return change(
        `Stop ${alias}`,
        () => remove(route(alias)),
        `The ${alias} has stopped.`,
        h("p", {}, `Version ${version} will score no more applications as the ${alias}.`),
      );
    }
    return change(
      `Start ${alias}`,
      () => put(route(alias), { version, ...details() }),
      `Version ${version} is the ${alias}.`,
      h("p", {}, effect, holder && ` It replaces version ${holder} in that role.`),
      control,
    );
  }

  const share = numberInput({ value: 10, min: 0, max: 100, required: true });
  return [
    change(
      version > champion ? "Promote" : "Roll back",
      () => put(route("champion"), { version }),
      `Version ${version} is the champion.`,
      h(
        "p",
        {},
        `Version ${version} will decide applications at once, in place of version ${champion}.`,
      ),
    ),
    candidate(
      "challenger",
      "It will decide for a share of real customers, each always on the same side.",
      field("Share of customers (%)", share),
      () => ({ share: share.valueAsNumber / 100 }),
    ),
    candidate("shadow", "It will be scored beside the champion, and change no decision."),
    aliasesOf(model, version).length === 0 &&
      change(
        "Retire",
        () => post(path`models/${model.name}/versions/${version}/retire`),
        `Version ${version} is retired.`,
        h(
          "p",
          {},
          `The files of version ${version} will be deleted for good. Its report and its ` +
            "decisions stay on record, but those can no longer be replayed.",
        ),
      ),
  ];
}
