// Which version serves: showing it and changing it.

import { get, path, post, put, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { button, confirm, field } from "../lib/forms.js";
import { badge, notice } from "../lib/layout.js";
import { percentInput } from "../lib/numbers.js";
import { write } from "../lib/writes.js";
import { aliasesSince } from "./history.js";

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

  /** `content` may hold functions, which are awaited when the question is put. */
  function change(label, request, done, ...content) {
    const action = () =>
      write(request, { done: () => done, whatChanged: () => aliasesSince(model) });
    async function ask() {
      const parts = await Promise.all(
        content.map((own) => (own instanceof Function ? own() : own)),
      );
      confirm({ title: `${label}: version ${version}`, submit: label, action }, parts);
    }
    return button(label, ask, { scope: "admin", kind: "small" });
  }

  function candidate(alias, effect, control, details = () => ({})) {
    const holder = model.aliases[alias];
    const set = () => put(route(alias), { version, ...details() }, model);
    if (!champion) return null;
    if (holder === version) {
      return [
        control &&
          change("Change share", set, "The share is changed.", h("p", {}, effect), control),
        change(
          `Stop ${alias}`,
          () => remove(route(alias), model),
          `The ${alias} has stopped.`,
          h("p", {}, `Version ${version} will score no more applications as the ${alias}.`),
        ),
      ];
    }
    return change(
      `Start ${alias}`,
      set,
      `Version ${version} is the ${alias}.`,
      h("p", {}, effect, holder && ` It replaces version ${holder} in that role.`),
      control,
    );
  }

  const share = percentInput(model.aliases.challenger === version ? model.challenger_share : 0.1);
  const instead = champion ? `, in place of version ${champion}` : "";
  return [
    change(
      version < champion ? "Roll back" : "Promote",
      () => put(route("champion"), { version }, model),
      `Version ${version} is the champion.`,
      h("p", {}, `Version ${version} will decide applications at once${instead}.`),
      () => champion && refusedCallers(model.name, version),
      ifItWaits,
    ),
    candidate(
      "challenger",
      "It will decide for a share of real customers, each always on the same side.",
      field("Share of customers (%)", share),
      () => ({ share: share.share() }),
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

const ifItWaits = async () =>
  (await get("second-approver")).enabled &&
  notice("info", "It waits for another admin's approval first.");

/** A warning if the requests that suit the champion would not suit this version. */
async function refusedCallers(name, version) {
  const schemaOf = (query) => get(path`models/${name}/schema`, query);
  let now, then;
  try {
    [now, then] = await Promise.all([schemaOf(), schemaOf({ version })]);
  } catch (error) {
    return notice(
      "warn",
      `Its columns could not be compared with the champion's. ${error.message}`,
    );
  }
  const beyond = (names, known) =>
    names.filter((own) => !known.map(format.nameKey).includes(format.nameKey(own)));
  const unsent = beyond(then.required, now.required);
  const unknown = beyond(Object.keys(now.properties), Object.keys(then.properties));
  if (!unsent.length && !unknown.length) return null;
  return notice(
    "warn",
    h("p", {}, h("strong", {}, "Its columns differ from the champion's.")),
    unsent.length > 0 &&
      h("p", {}, `Callers will be refused unless they send ${unsent.join(", ")}.`),
    unknown.length > 0 && h("p", {}, `Callers will be refused if they send ${unknown.join(", ")}.`),
  );
}
