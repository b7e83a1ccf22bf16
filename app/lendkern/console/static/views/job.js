// A job's progress, followed until it ends.

import { ApiError, can, get, path, remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { button } from "../lib/forms.js";
import { badge, card, notice, stack, warnings } from "../lib/layout.js";
import { to } from "../lib/links.js";
import { deferred, failure } from "../lib/states.js";

const POLL_MILLISECONDS = 600;

const isOpen = ({ status }) => status === "queued" || status === "running";

export const jobView = async ({ id }) => jobCard(await get(path`jobs/${id}`));

/** It follows the job for as long as it is on the page, and calls `onEnd` with the ended job. */
export function jobCard(first, onEnd) {
  const route = path`jobs/${first.id}`;
  const [status, body, trouble] = [h("span", { role: "status" }), stack(), h("div.slot")];
  const [bar, stage] = [h("progress", { max: 1, "aria-label": "Progress" }), h("p.muted")];
  const cancel = button("Cancel", async () => show(await remove(route)), { scope: "train" });
  const title = [format.words(first.kind), first.model].filter(Boolean).join(": ");
  const note = `Started ${format.moment(first.created_at)}.`;
  const element = card({ title, note, actions: status }, body, trouble);
  let shown = null;

  function show(job) {
    if (shown && !isOpen(shown)) return;
    if (job.status !== shown?.status) fill(status, badge(job.status));
    shown = job;
    bar.value = job.progress;
    fill(
      stage,
      job.status === "queued"
        ? "Waiting for a worker"
        : `${job.stage} (${Math.round(job.progress * 100)}%)`,
    );
    if (isOpen(job)) return;
    fill(body, ending(job));
    onEnd?.(job);
  }

  async function follow() {
    do {
      await new Promise((resolve) => {
        setTimeout(resolve, POLL_MILLISECONDS);
      });
      if (!element.isConnected) return;
      await get(route)
        .then(show)
        .then(
          () => fill(trouble),
          (error) => fill(trouble, failure(error)),
        );
    } while (isOpen(shown));
  }

  fill(
    body,
    bar,
    stage,
    h("div.actions", {}, cancel, h("span.muted", {}, "The job goes on if you leave this page.")),
  );
  show(first);
  if (isOpen(first)) follow();
  return element;
}

function ending({ status, error, result }) {
  if (error) return failure(new ApiError(error));
  if (status === "cancelled") return notice("info", "The job was cancelled.");
  const { model, version } = result;
  if (!version) return notice("good", "The job is done.");
  const report = path`models/${model}/versions/${version}/report`;
  return [
    can("read") && deferred(async () => warnings((await get(report)).warnings)),
    notice(
      "good",
      `Version ${version} of ${model} is ready. `,
      version === 1 ? "It is the champion." : "It serves only once it is promoted.",
    ),
    can("read") &&
      h(
        "div.actions",
        {},
        h("a.button.primary", { href: to.report(model, version) }, "Open the report"),
        h("a.button", { href: to.model(model) }, "Compare versions"),
      ),
  ];
}
