// A form made from a version's schema. Its decisions are recorded as trials.

import { can, get, path, post } from "../lib/api.js";
import { fill, h, newId } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { field, fields, form, input, numberInput, select } from "../lib/forms.js";
import { card, columns, link, stack } from "../lib/layout.js";
import { go, to } from "../lib/links.js";
import { empty } from "../lib/states.js";
import { versionOptions } from "./aliases.js";
import { verdict } from "./verdict.js";

const NOT_SUPPLIED = "Not supplied";

/** `from` names a recorded decision whose inputs fill the form. */
export async function trialView({ id: name, query: { version, from } }) {
  const route = path`models/${name}`;
  const [schema, model, earlier] = await Promise.all([
    get(`${route}/schema`, { version }),
    can("read") && get(route),
    from && get(path`decisions/${from}`),
  ]);
  const given = new Map(
    Object.entries(earlier?.applicant ?? {}).map(([column, value]) => [
      format.nameKey(column),
      value,
    ]),
  );
  const entries = schema.required.map((column) =>
    entry(column, schema.properties[column], given.get(format.nameKey(column))),
  );
  const links = earlier?.links.length ? earlier.links : undefined;
  const waiting = () =>
    card({}, empty("No decision yet", "Describe an applicant and press Decide."));
  const result = stack(waiting());

  async function action() {
    const applicant = Object.fromEntries(entries.map(({ column, value }) => [column, value()]));
    const mark = (faults) =>
      entries.forEach(({ column, control }) =>
        control.setAttribute(
          "aria-invalid",
          faults.some((fault) => fault.field === column),
        ),
      );
    const decision = await post(
      `${route}/score`,
      { applicant, links },
      { version, trial: true },
    ).catch((error) => {
      mark(error.faults);
      fill(result, waiting());
      throw error;
    });
    mark([]);
    from = decision.decision_id; // another version starts from the same applicant
    const record = can("read") && link(to.decision(decision.decision_id), "Open the record");
    fill(
      result,
      verdict(decision),
      h("p.muted", {}, `Decided by version ${decision.version}. `, record),
    );
    result.classList.remove("stale");
    result.firstChild.firstChild.scrollIntoView({ block: "nearest" });
    announcer.textContent = `${format.words(decision.decision)}, score ${format.score(decision.score)}`;
  }

  const announcer = h("p.unseen", { role: "status" });
  const choice =
    model &&
    select(
      versionOptions(
        model,
        model.versions.filter(({ retired_at: retired }) => !retired),
      ),
      version ?? model.aliases.champion,
      {
        "aria-label": "Version",
        onchange: () => go(to.model(name, "try", { version: choice.value, from })),
      },
    );
  const note = "A trial is recorded, but stays out of monitoring and retraining.";
  return columns(
    h(
      "div",
      { oninput: () => result.classList.add("stale") },
      card(
        { title: "Applicant", note, actions: choice },
        form(
          { submit: "Decide", action },
          fields(entries.map(({ element }) => element)),
          links &&
            h(
              "p.muted",
              {},
              `With the recorded applicant's ${format.counted(links.length, "link")}.`,
            ),
        ),
      ),
      announcer,
    ),
    result,
  );
}

function entry(column, schema, start) {
  const required = !schema.type.includes("null");
  const {
    control,
    hint,
    list,
    parse = String,
  } = CONTROLS[schema["x-kind"]](schema, start, required);
  control.required = required;
  return {
    column,
    control,
    element: [field(column, control, hint), list],
    value: () => (control.value === "" ? null : parse(control.value)),
  };
}

/** A choice among `options`, and `start` too if it is none of them. */
function choose(options, start, required) {
  const known = start == null || options.some(([value]) => value === String(start));
  const blank = ["", required ? "Choose" : NOT_SUPPLIED];
  return select([blank, ...options, ...(known ? [] : [String(start)])], start ?? "");
}

const CONTROLS = {
  numeric(schema, start, required) {
    const { minimum, maximum } = schema.anyOf?.[0] ?? schema;
    const hint =
      [
        minimum !== undefined && `At least ${format.plain(minimum)}.`,
        maximum !== undefined && `At most ${format.plain(maximum)}.`,
        schema["x-special"] && `Codes: ${schema["x-special"].join(", ")}.`,
      ]
        .filter(Boolean)
        .join(" ") || null;
    const attributes = { value: start, placeholder: !required && NOT_SUPPLIED };
    // A recorded number may be text, such as "$24,000", which only the service can read.
    if (typeof start === "string") return { control: input(attributes), hint };
    return { control: numberInput(attributes), hint, parse: Number };
  },

  flag: (schema, start, required) => ({
    control: choose(
      [
        ["true", "Yes"],
        ["false", "No"],
      ],
      start,
      required,
    ),
  }),

  categorical({ examples = [] }, start, required) {
    if (examples.length <= 40) {
      return {
        control: choose(
          examples.map((level) => [level, level]),
          start,
          required,
        ),
      };
    }
    const list = h(
      "datalist",
      { id: newId() },
      examples.map((value) => h("option", { value })),
    );
    return {
      control: input({ list: list.id, value: start, placeholder: !required && NOT_SUPPLIED }),
      list,
    };
  },
};
