// A form made from a version's schema. Its decisions are recorded as trials.

import { can, get, path, post } from "../lib/api.js";
import { fill, h, newId } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { field, fields, form, input, numberInput, select } from "../lib/forms.js";
import { card, columns, link, stack } from "../lib/layout.js";
import { go, to } from "../lib/links.js";
import { empty } from "../lib/states.js";
import { versionOptions } from "./aliases.js";
import { alternatives } from "./alternatives.js";
import { verdict } from "./verdict.js";

const NOT_SUPPLIED = "Not supplied";

const waiting = () => card({}, empty("No decision yet", "Describe an applicant and press Decide."));

/** `from` names a recorded decision whose inputs fill the form. */
export async function trialView({ id: name, query: { version, from } }) {
  const route = path`models/${name}`;
  const [schema, model, earlier] = await Promise.all([
    get(`${route}/schema`, { version }),
    can("read") && get(route),
    from && get(path`decisions/${from}`),
  ]);
  const shown = model && (version ?? model.aliases.champion);
  const linked = model && (await get(path`models/${name}/versions/${shown}/report`)).links;
  const application = applicationFields(schema, linked, earlier || {});
  const [result, announcer] = [stack(waiting()), h("p.unseen", { role: "status" })];

  function show(decision, request) {
    from = decision.decision_id; // another version starts from the same applicant
    const record = can("read") && link(to.decision(from), "Open the record");
    const origin = h("p.muted", {}, `Decided by version ${decision.version}. `, record);
    const ways = decision.decision !== "approve" && alternatives(route, request, version);
    fill(result, verdict(decision, ways), origin).classList.remove("stale");
    fill(announcer, `${format.words(decision.decision)}, score ${format.score(decision.score)}`);
    result.querySelector(".figures").scrollIntoView({ block: "nearest" });
  }

  async function action() {
    application.mark([]);
    try {
      const request = application.values();
      show(await post(`${route}/score`, request, { version, trial: true }), request);
    } catch (error) {
      application.mark(error.faults ?? []);
      fill(result, waiting());
      throw error;
    }
  }

  const onchange = ({ target }) => go(to.model(name, "try", { version: target.value, from }));
  const live = model && model.versions.filter((own) => !own.retired_at);
  const actions =
    model && select(versionOptions(model, live), shown, { "aria-label": "Version", onchange });
  const note = "A trial is recorded, but stays out of monitoring and retraining.";
  const inputs = card(
    { title: "Applicant", note, actions },
    form({ submit: "Decide", action }, application.element),
  );
  inputs.addEventListener("input", () => result.classList.add("stale"));
  return columns(stack(inputs, announcer), result);
}

function applicationFields(schema, linked, { applicant, links = [], customer_id: customer }) {
  const pairs = Object.entries(applicant ?? {});
  const given = new Map(pairs.map(([column, value]) => [format.nameKey(column), value]));
  const read = Object.keys(schema.properties).filter(
    (column) => schema.properties[column]["x-kind"],
  );
  const entries = [...new Set([...schema.required, ...read])].map((column) =>
    entry(column, schema.properties[column], given.get(format.nameKey(column))),
  );
  const partners = h("textarea", { rows: 3 }, links.map((own) => own.to).join("\n"));
  const linkTo = (id) => links.find((own) => own.to === id) ?? { to: id };
  return {
    element: [
      fields(entries.map(({ element }) => element)),
      linked && field("Linked customers", partners, "Ids from the training book, one a line."),
    ],
    values: () => ({
      customer_id: customer, // so that erasing the customer also finds this copy of their inputs
      applicant: Object.fromEntries(entries.map(({ column, value }) => [column, value()])),
      links: partners.value
        .split("\n")
        .map((id) => id.trim())
        .filter(Boolean)
        .map(linkTo),
    }),
    mark(faults) {
      const faulty = faults.map((fault) => fault.field);
      for (const { column, control } of entries) control.ariaInvalid = faulty.includes(column);
    },
  };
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
    if (examples.length > 0 && examples.length <= 40) {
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
