// A model's heading and tabs.

import { h } from "../lib/dom.js";
import { pageHead } from "../lib/layout.js";
import { to } from "../lib/links.js";
import { monitoringView } from "./monitoring.js";
import { policyView } from "./policy.js";
import { reportView } from "./report.js";
import { strategyView } from "./strategy.js";
import { trialView } from "./trial.js";
import { versionsView } from "./versions.js";

export const TABS = {
  versions: { title: "Versions", scope: "read", view: versionsView },
  report: { title: "Report", scope: "read", view: reportView },
  policy: { title: "Policy", scope: "read", view: policyView },
  strategy: { title: "Strategy", scope: "read", view: strategyView },
  try: { title: "Try an applicant", scope: "score", view: trialView },
  monitoring: { title: "Monitoring", scope: "read", view: monitoringView },
};

export function modelHead(name, current) {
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
