// Fields, buttons, forms and dialogs.
//
// Controls carry no `name`: a column called "submit" or "append" would shadow its form's method.

import { can } from "./api.js";
import { fill, h, newId } from "./dom.js";
import { failure } from "./states.js";

export { numberInput } from "./numbers.js";

export const input = (attributes = {}) => h("input", { autocomplete: "off", ...attributes });

/** Each option is a value, or `[value, label]`. */
export function select(options, chosen, attributes = {}) {
  return setOptions(h("select", attributes), options, chosen);
}

export function setOptions(control, options, chosen) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return fill(
    control,
    pairs.map(([value, label]) =>
      h("option", { value, selected: String(value) === String(chosen) }, label),
    ),
  );
}

export function field(label, control, hint) {
  control.id = newId();
  const notes = [control.remark?.id, hint && `${control.id}-hint`].filter(Boolean);
  if (notes.length) control.setAttribute("aria-describedby", notes.join(" "));
  return h(
    "div.field",
    {},
    h("label", { for: control.id }, label),
    control,
    control.remark,
    hint && h("p.hint", { id: `${control.id}-hint` }, hint),
  );
}

export const tick = (label, control) => h("label.tick", {}, control, label);

export const fields = (...children) => h("div.fields", {}, children);

const refusal = (scope) =>
  scope && !can(scope) ? `This needs a key with the scope “${scope}”.` : null;

/** A button that is off for a key without `scope`. If `action` fails, a dialog says why. */
export function button(label, action, { scope, kind = "plain", ...attributes } = {}) {
  const title = refusal(scope);
  const element = h(
    `button.${kind}`,
    { type: "button", disabled: !!title, title, ...attributes },
    label,
  );
  element.addEventListener("click", () =>
    whileBusy(element, action, (error) =>
      dialog(label, (close) => [failure(error), h("div.actions", {}, button("Close", close))]),
    ),
  );
  return element;
}

/** A busy button ignores presses, but is not disabled, which would take the focus from it. */
async function whileBusy(control, action, onError) {
  if (control.hasAttribute("aria-busy")) return;
  control.setAttribute("aria-busy", "true");
  try {
    await action();
  } catch (error) {
    onError(error);
  } finally {
    control.removeAttribute("aria-busy");
  }
}

/**
 * A form that shows its own error. `beside` goes next to the submit button. A `deliberate` form is
 * sent by that button alone, and not by Enter in a field.
 */
export function form({ submit, action, scope, beside, deliberate = false }, ...content) {
  const refused = refusal(scope);
  const send = h("button.primary", { type: "submit", disabled: !!refused }, submit);
  const problem = h("div.slot");
  function onsubmit(event) {
    event.preventDefault();
    fill(problem);
    whileBusy(send, action, (error) => {
      fill(problem, failure(error)).scrollIntoView({ block: "nearest" });
    });
  }
  function onkeydown(event) {
    const isField = event.target.matches("input:not([type=file]), select");
    if (deliberate && isField && event.key === "Enter") event.preventDefault();
  }
  return h(
    "form.stack",
    { onsubmit, onkeydown },
    content,
    problem,
    h("div.actions", {}, send, beside, refused && h("span.muted", {}, refused)),
  );
}

function dialog(title, content) {
  const id = newId();
  const element = h("dialog", { "aria-labelledby": id, onclose: () => element.remove() });
  fill(
    element,
    h(
      "div.stack",
      {},
      h("h2", { id }, title),
      content(() => element.close()),
    ),
  );
  document.body.append(element);
  element.showModal();
}

/** Ask before an action that changes what borrowers are told. */
export function confirm({ title, submit, action }, ...content) {
  dialog(title, (close) =>
    form(
      {
        submit,
        action: () => action().then(close),
        beside: button("Cancel", close, { autofocus: true }),
      },
      content,
    ),
  );
}

/** Calls `action` once typing has paused. */
export function debounce(action, milliseconds = 250) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}
