// The URLs of the console's pages, and navigation between them.

import { path, search } from "./api.js";

export const OPEN_REFERRALS = {
  decision: "refer",
  overridden: "false",
  trial: "false",
  erased: "false",
  order: "oldest",
};

export const to = {
  models: () => "#/models",
  model: (name, tab = "versions", query) => path`#/models/${name}/${tab}` + search(query),
  report: (name, version) => to.model(name, "report", { version }),
  train: (model) => `#/train${search({ model })}`,
  job: (id) => path`#/jobs/${id}`,
  decisions: (query) => `#/decisions${search(query)}`,
  referrals: (query) => `#/referrals${search(query)}`,
  decision: (id) => path`#/decisions/${id}`,
  try: () => "#/try",
  outcomes: () => "#/outcomes",
  erasures: () => "#/erasures",
  keys: () => "#/keys",
  changes: () => "#/changes",
};

/** Draw the current view again, from fresh data. */
export const refresh = () => dispatchEvent(new Event("hashchange"));

export function go(address) {
  if (location.hash === address) refresh();
  else location.hash = address;
}
