// The controls for each part of a strategy.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { field, input, numberInput, select } from "../lib/forms.js";
import { rowList } from "../lib/rows.js";

const KINDS = ["categorical", "numeric", "flag"].map((kind) => [kind, format.words(kind)]);
const ACTIONS = ["decline", "refer"].map((action) => [action, format.words(action)]);

const words = (value, attributes) => input({ value, required: true, ...attributes });
const condition = (value) => words(value, { class: "wide", spellcheck: "false" });
const numberOf = (control) => (control.value === "" ? undefined : control.valueAsNumber);

/** A probability, shown in percent. One that nobody touches keeps every digit. */
function percentage(start) {
  const value = start === undefined ? "" : String(Number((start * 100).toPrecision(12)));
  const control = numberInput({ value, min: 0, max: 100, required: true });
  const read = () =>
    control.value === value ? start : Number((control.valueAsNumber / 100).toPrecision(12));
  return { control, read };
}

/** `6.9` is a number and `gold` a text, as in JSON without its quotation marks. */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text.trim();
  }
}
const shown = (value) =>
  typeof value === "string" && parsed(value) === value ? value : JSON.stringify(value);
const lines = ({ value }) => value.split("\n").filter((line) => line.trim());

function rule(start) {
  const code = words(start.code, { pattern: "[A-Za-z0-9_\\-]{1,64}" });
  const [when, action] = [condition(start.when), select(ACTIONS, start.action)];
  const text = words(start.text, { class: "wide", maxlength: 1000 });
  return {
    controls: [
      field("Code", code),
      field("Action", action),
      field("When", when),
      field("Reason given", text),
    ],
    value: () => ({ code: code.value, when: when.value, action: action.value, text: text.value }),
  };
}

function segment(start) {
  const [name, when] = [words(start.name), condition(start.when)];
  const [approve, decline] = [start.approve_below, start.decline_from].map(percentage);
  return {
    controls: [
      field("Name", name),
      field("Approve below (%)", approve.control),
      field("Decline from (%)", decline.control),
      field("When", when),
    ],
    value: () => ({
      name: name.value,
      when: when.value,
      approve_below: approve.read(),
      decline_from: decline.read(),
    }),
  };
}

function grade(start) {
  const [name, below] = [words(start.name), percentage(start.below)];
  const given = Object.entries(start.terms ?? {}).map(([key, own]) => `${key} = ${shown(own)}`);
  const terms = h("textarea", { rows: 2 }, given.join("\n"));
  const pair = (line) => {
    const [key, ...rest] = line.split("=");
    return [key.trim(), parsed(rest.join("="))];
  };
  return {
    controls: [
      field("Name", name),
      field("Below (%)", below.control),
      field("Terms", terms, "One a line, as in: rate = 6.9"),
    ],
    value: () => ({
      name: name.value,
      below: below.read(),
      terms: Object.fromEntries(lines(terms).map(pair)),
    }),
  };
}

function policyInput([start, kindAtStart] = []) {
  const [name, kind] = [words(start), select(KINDS, kindAtStart)];
  return {
    controls: [field("Field", name), field("Kind", kind)],
    value: () => [name.value, kind.value],
  };
}

function changeable([start, allowed = {}] = []) {
  const name = words(start);
  const [min, max, step] = ["min", "max", "step"].map((key) =>
    numberInput({ value: allowed[key] }),
  );
  const values = h("textarea", { rows: 2 }, (allowed.values ?? []).map(shown).join("\n"));
  return {
    controls: [
      field("Field", name),
      field("Least", min),
      field("Most", max),
      field("Step", step),
      field("Or these values", values, "One a line."),
    ],
    value: () => [
      name.value,
      {
        min: numberOf(min),
        max: numberOf(max),
        step: numberOf(step),
        values: lines(values).length ? lines(values).map(parsed) : undefined,
      },
    ],
  };
}

/** A list that stands for an object. */
function named(noun, start, make) {
  const list = rowList(noun, Object.entries(start), (own) => make(Array.isArray(own) ? own : []));
  return { ...list, values: () => Object.fromEntries(list.values()) };
}

/** By the policy's field: `{ title, note, element, values, mark }`. */
export function strategyParts(policy) {
  const allowed = h("textarea", { rows: 2 }, policy.allow_columns.join("\n"));
  return {
    rules: {
      title: "Rules",
      note: "The strictest of the cut-offs and all rules stands. For example: amount / income > 0.8",
      ...rowList("Rule", policy.rules, rule),
    },
    segments: {
      title: "Segments",
      note: 'The first that matches gives the cut-offs. For example: channel == "broker"',
      ...rowList("Segment", policy.segments, segment),
    },
    grades: {
      title: "Grades",
      note: "From the safest on, each with the terms that its decisions carry.",
      ...rowList("Grade", policy.grades, grade),
    },
    inputs: {
      title: "Inputs",
      note: "Fields of the applicant that only the policy reads.",
      ...named("Input", policy.inputs, policyInput),
    },
    changeable: {
      title: "What alternatives may change",
      note: "Such as the amount or the term.",
      ...named("Changeable field", policy.changeable, changeable),
    },
    allow_columns: {
      title: "Audited and protected columns",
      note: "No condition reads one unless it is named here, as for a minimum age.",
      element: field("Allowed columns", allowed, "One a line."),
      values: () => lines(allowed).map((line) => line.trim()),
    },
  };
}
