// The controls for each part of a strategy.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { field, input, select } from "../lib/forms.js";
import { interpreted, numberInput, numberText, percentInput, readNumber } from "../lib/numbers.js";
import { rowList } from "../lib/rows.js";

const KINDS = ["categorical", "numeric", "flag"].map((kind) => [kind, format.words(kind)]);
const ACTIONS = ["decline", "refer"].map((action) => [action, format.words(action)]);

const words = (value, attributes) => input({ value, required: true, ...attributes });
const condition = (value) => words(value, { class: "wide", spellcheck: "false" });

/** `6.9` is a number and `gold` a text. Anything else is JSON, so `"6.9"` is a text too. */
function parsed(text) {
  if (/^\s*[-+−]?[.,]?\d[\d.,' ]*$/.test(text)) return readNumber(text);
  try {
    return JSON.parse(text);
  } catch {
    return text.trim();
  }
}
function shown(value) {
  if (typeof value === "number") return numberText(value);
  const isWord = typeof value === "string" && /^\p{L}/u.test(value) && parsed(value) === value;
  return isWord ? value : JSON.stringify(value);
}
const lines = (text) => text.split("\n").filter((line) => line.trim());

/** A box of `given` values, one a line, each read by `parse` and written by `write`. */
function linesInput(given, parse, write) {
  const control = h("textarea", { rows: 2 }, given.map(write).join("\n"));
  const tell = (values) => values.length > 0 && `Read as ${values.map(write).join("; ")}`;
  return interpreted(control, (text) => lines(text).map(parse), tell);
}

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
  const [approve, decline] = [start.approve_below, start.decline_from].map((own) =>
    percentInput(own),
  );
  return {
    controls: [
      field("Name", name),
      field("Approve below (%)", approve),
      field("Decline from (%)", decline),
      field("When", when),
    ],
    value: () => ({
      name: name.value,
      when: when.value,
      approve_below: approve.share(),
      decline_from: decline.share(),
    }),
  };
}

function grade(start) {
  const [name, below] = [words(start.name), percentInput(start.below)];
  const pair = (line) => {
    const [key, ...rest] = line.split("=");
    return [key.trim(), parsed(rest.join("="))];
  };
  const terms = linesInput(
    Object.entries(start.terms ?? {}),
    pair,
    ([key, own]) => `${key} = ${shown(own)}`,
  );
  return {
    controls: [
      field("Name", name),
      field("Below (%)", below),
      field("Terms", terms, "One a line, as in: rate = 6.9"),
    ],
    value: () => ({
      name: name.value,
      below: below.share(),
      terms: Object.fromEntries(terms.read() ?? []),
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
  const values = linesInput(allowed.values ?? [], parsed, shown);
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
        min: min.read(),
        max: max.read(),
        step: step.read(),
        values: values.read()?.length ? values.read() : undefined,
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
      values: () => lines(allowed.value).map((line) => line.trim()),
    },
  };
}
