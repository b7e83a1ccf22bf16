// The part of a policy that says which warnings refer, and how reasons are chosen.

import { h } from "../lib/dom.js";
import { draft } from "../lib/drafts.js";
import * as format from "../lib/format.js";
import { button, field, fields, form, input, numberInput, select } from "../lib/forms.js";
import { card, stack } from "../lib/layout.js";
import { unsaved } from "../lib/writes.js";
import { askToSave } from "./save-policy.js";

export function safeguards(inForce, report) {
  const typed = draft(`models/${inForce.model}/safeguards`, inForce);
  const policy = typed.start;
  const scored = report.columns.map(({ name }) => name);
  const exempt = columnChoice(scored, policy.exempt_columns);
  const least = numberInput({ value: policy.min_reason_points, min: 0, required: true });
  const [merged, list] = [new Set(), stack()];

  function addMerged(start = { columns: [] }) {
    const code = input({ value: start.code, required: true, pattern: "[A-Za-z0-9_\\-]{1,64}" });
    const words = input({ value: start.text, required: true, maxlength: 1000 });
    const members = columnChoice(scored, start.columns, { required: true });
    const values = () => ({ code: code.value, text: words.value, columns: chosen(members) });
    function remove() {
      merged.delete(values);
      element.remove();
      list.dispatchEvent(new Event("input", { bubbles: true }));
    }
    const element = stack(
      fields(field("Code", code), field("Text", words), field("Merged columns", members)),
      h("div.actions", {}, button("Remove", remove, { kind: "small" })),
    );
    merged.add(values);
    list.append(element);
  }
  for (const reason of policy.merged_reasons) addMerged(reason);

  const values = () => ({
    exempt_columns: chosen(exempt),
    min_reason_points: least.typed(),
    merged_reasons: [...merged].map((readReason) => readReason()),
  });
  const action = () =>
    askToSave("Save these warnings and reasons?", inForce, typed.changes(), typed);
  const beside = button("Merge columns into one reason", () => addMerged());
  const editor = form(
    { submit: "Save warnings and reasons", action, scope: "admin", beside },
    unsaved(typed),
    fields(
      field("Exempt columns", exempt, "Their warnings refer nobody."),
      field("Least points of a reason", least, "The first reason is always given."),
    ),
    list,
  );
  return card({ title: "Warnings and reasons" }, typed.follow(editor, values));
}

/** Any of `names`. One that the policy has, and the champion lacks, stays on offer. */
function columnChoice(names, start, attributes) {
  const keys = new Set(start.map(format.nameKey));
  const lacking = start.filter((name) => !names.map(format.nameKey).includes(format.nameKey(name)));
  const control = select([...names, ...lacking], null, { multiple: true, ...attributes });
  for (const option of control.options) option.selected = keys.has(format.nameKey(option.value));
  return control;
}

const chosen = (control) => [...control.selectedOptions].map(({ value }) => value);
