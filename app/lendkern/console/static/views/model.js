// A model's heading and tabs.

import { can } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { pageHead } from "../lib/layout.js";
import { to } from "../lib/links.js";
import { fairnessView } from "./fairness.js";
import { monitoringView } from "./monitoring.js";
import { policyView } from "./policy.js";
import { provisionsView } from "./provisions.js";
import { reportView } from "./report.js";
import { strategyView } from "./strategy.js";
import { trialView } from "./trial.js";
import { versionsView } from "./versions.js";
import { wordingView } from "./wording.js";

export const TABS = {
  versions: { title: "Versions", scope: "read", view: versionsView },
  report: { title: "Report", scope: "read", view: reportView },
  policy: { title: "Policy", scope: "read", view: policyView },
  strategy: { title: "Strategy", scope: "read", view: strategyView },
  reasons: { title: "Reason wording", scope: "read", view: wordingView },
  try: { title: "Try an applicant", scope: "score", view: trialView },
  monitoring: { title: "Monitoring", scope: "read", view: monitoringView },
  fairness: { title: "Fairness", scope: "read", view: fairnessView },
  provisions: { title: "Provisions", scope: "read", view: provisionsView },
};

export function modelHead(name, current) {
  if (!can("read")) return pageHead(name, { note: TABS[current]?.title });
  const actions = h("a.button", { href: to.decisions({ model: name }) }, "Its decisions");
  return h(
    "div",
    {},
    pageHead(name, { parent: { label: "Models", href: to.models() }, actions }),
    h(
      "nav.tabs",
      { "aria-label": "Model" },
      Object.entries(TABS).map(([tab, { title }]) =>
        h("a", { href: to.model(name, tab), "aria-current": tab === current && "page" }, title),
      ),
    ),
  );
}
