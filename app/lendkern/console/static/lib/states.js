// Components for the loading, empty, error and success states of a page.

import { ApiError } from "./api.js";
import { fill, h } from "./dom.js";
import { explainError } from "./messages.js";

export const loading = (text = "Loading") => h("p.loading", { role: "status" }, `${text}…`);

export const empty = (title, text, action) =>
  h("div.empty", {}, h("p.title", {}, title), h("p.muted", {}, text), action);

export const missingScope = (scope) =>
  empty("This key has no access here", `Sign in with a key that has the scope “${scope}”.`);

/** In place of what a model has only while it has a champion. */
export const noChampion = (isArchived) =>
  isArchived
    ? empty("This model is archived", "Promoting one of its versions brings it back.")
    : empty("No champion yet", "Promote a version first.");

/** The one way to show an error: its cause and its faults, in the console's words. */
export function failure(error, retry) {
  if (!(error instanceof ApiError)) console.error(error);
  const { cause, lines } = explainError(error);
  if (["no_champion", "model_archived"].includes(error.code)) {
    return noChampion(error.code === "model_archived");
  }
  const mayPass = !error.status || error.status === 429 || error.status >= 500;
  return h(
    "div.notice.bad",
    { role: "alert" },
    cause ? h("p", {}, cause) : null,
    lines.length > 0 &&
      h(
        "ul",
        {},
        lines.map((line) => h("li", {}, line)),
      ),
    retry && mayPass ? h("button", { type: "button", onclick: retry }, "Try again") : null,
  );
}

/** An element whose `load(make)` shows what `make` resolves to. The latest call wins. */
export function slot() {
  const element = h("div.stack.slot");
  let latest = 0;
  element.load = async (make, text) => {
    const mine = ++latest;
    fill(element, loading(text));
    const content = await make().catch((error) => failure(error, () => element.load(make, text)));
    if (mine === latest) fill(element, content);
  };
  element.clear = () => {
    latest += 1;
    fill(element);
  };
  return element;
}

/** A part of a page that loads, and may fail, on its own. */
export function deferred(make) {
  const element = slot();
  element.load(make);
  return element;
}

export function toast(text) {
  const message = h("p", {}, text);
  fill(document.getElementById("toast"), message);
  setTimeout(() => message.remove(), 6000);
}
