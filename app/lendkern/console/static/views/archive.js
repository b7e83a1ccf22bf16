// Archiving a model, and saying that it is archived.

import { path, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { button } from "../lib/forms.js";
import { notice } from "../lib/layout.js";
import { propose, write } from "../lib/writes.js";
import { aliasesSince } from "./history.js";

/** Why a model decides nothing, if it does not. */
export function idleNotice({ archived_at: since, aliases }) {
  if (aliases.champion) return null;
  const state = since ? `was archived at ${format.moment(since)}` : "has no champion yet";
  return notice("info", `This model ${state}. It decides nothing until a version is promoted.`);
}

export function archiveButton(model) {
  if (model.archived_at) return null;
  const action = () =>
    write(() => remove(path`models/${model.name}`, model), {
      done: () => `${model.name} is archived.`,
      whatChanged: () => aliasesSince(model),
    });
  const effect = (when) =>
    `Every request to score with it will be refused ${when}. Its decisions stay and still ` +
    "replay, and promoting a version brings it back.";
  const question = { title: `Archive ${model.name}`, submit: "Archive", action };
  const ask = () => propose(question, (when) => h("p", {}, effect(when)));
  return button("Archive", ask, { scope: "admin" });
}
