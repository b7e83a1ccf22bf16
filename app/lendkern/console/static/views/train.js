// From a file of past loans to a training job.

import { ApiError, can, get, path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { button, field, fields, form, input, select } from "../lib/forms.js";
import { card, notice, stack, warnings } from "../lib/layout.js";
import { failure, slot } from "../lib/states.js";
import { jobCard } from "./job.js";
import { outcomeTable } from "./outcomes.js";
import { readingFacts, readOptions } from "./reading.js";
import { specEditor } from "./spec.js";

const METHODS = [
  ["tuned", "Tuned"],
  ["exact", "Exact"],
];

function multipart(file, spec, links) {
  const body = new FormData();
  body.append("file", file);
  body.append("spec", JSON.stringify(spec));
  if (links) body.append("links", links);
  return body;
}

export async function trainView({ query }) {
  const models = can("read") ? (await get("models")).models : [];
  const known = models.find(({ name }) => name === query.model);
  const champion =
    known && (await get(path`models/${known.name}/versions/${known.aliases.champion}`));
  // Those two days belong to the champion's file.
  const inherited = champion ? { ...champion.spec, as_of: null, validate_from: null } : {};
  const [inspected, progress] = [slot(), h("div.slot", { tabindex: -1 })];
  const read = readOptions(inspect);
  const model = modelControls(models, query.model, inherited);
  const note =
    champion &&
    `The settings start from version ${champion.version} of ${champion.model}.` +
      (champion.report.links ? " It has links, which need their file again." : "");
  const setup = stack(
    card({ title: "1. Past loans", note }, dropZone(inspect), read.element),
    inspected,
  );
  let [file, editor] = [null, null];

  // Choices survive a corrected file, and a change to how it is read.
  function inspect(chosen = file) {
    if (!chosen) return;
    file = chosen;
    fill(progress);
    model.suggestName(chosen.name);
    inspected.load(async () => {
      const inspection = await post("inspect", multipart(chosen, { read: read.values() }));
      const own = specEditor(inspection.columns, editor?.values() ?? inherited);
      const spec = () => ({
        ...inherited,
        ...own.values(),
        ...model.values(),
        read: read.values(),
      });
      if (chosen !== file) return null;
      editor = own;
      return trainingForm({ file, inspection, editor, model, spec, onStart });
    }, "Reading the file");
  }

  // The form is only hidden, so that a failed or cancelled job costs no choices.
  function onStart(job) {
    setup.hidden = true;
    fill(
      progress,
      jobCard(job, ({ status }) => {
        setup.hidden = status === "succeeded";
      }),
    );
    progress.focus();
  }

  return [progress, setup];
}

function dropZone(onFile) {
  const name = h("strong", {}, "Drop a file here, or choose one");
  function take([file]) {
    if (!file) return;
    fill(name, file.name);
    onFile(file);
  }
  const picker = input({ type: "file", class: "unseen", "aria-label": "File of past loans" });
  picker.addEventListener("change", () => {
    take(picker.files);
    picker.value = ""; // so that a corrected file can be chosen again under its name
  });
  const over = (event) => {
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") take(event.dataTransfer.files);
  };
  const zone = h(
    "label.drop",
    { ondragover: over, ondragleave: over, ondrop: over },
    picker,
    name,
    h("span.muted", {}, "CSV, Excel, Parquet or JSON: one row a loan, with its outcome."),
  );
  return zone;
}

function findings(inspection) {
  return [
    inspection.problems.map(({ detail, errors }) => failure(new ApiError({ detail, errors }))),
    warnings(inspection.warnings),
  ];
}

function modelControls(models, wanted, inherited) {
  const name = input({
    value: wanted,
    required: true,
    pattern: "[A-Za-z0-9][A-Za-z0-9_.\\-]{0,63}",
    title: "Up to 64 letters, digits, “_”, “-” and “.”",
  });
  const fate = h("span");
  const tellFate = () =>
    fill(
      fate,
      models.some((model) => model.name === name.value)
        ? "It exists, so this adds a version."
        : "Letters, digits, “_”, “-” and “.”",
    );
  name.addEventListener("input", tellFate);
  const method = select(METHODS, inherited.method ?? "tuned");
  const links = input({ type: "file" });
  return {
    name,
    links,
    element: fields(
      field("Name", name, fate),
      field("Method", method, "Exact is the textbook kernel."),
      h(
        "div.wide",
        {},
        field("Customer links", links, "Optional: columns a, b and weight. Needs a customer id."),
      ),
    ),
    suggestName(fileName) {
      const stem = fileName.replace(/\.[^.]*$/, "").replace(/[^\w.]+/g, "-");
      // The default shows for as long as nobody has typed a name.
      name.defaultValue = wanted ?? stem.replace(/^[-_.]+/, "").slice(0, 64);
      tellFate();
    },
    // One method's kernel settings do not suit the other.
    values: () =>
      method.value === inherited.method ? {} : { method: method.value, kernel: {}, C: null },
  };
}

function trainingForm({ file, inspection, editor, model, spec, onStart }) {
  const { name, links } = model;
  const [first, checked] = [h("div.stack.slot", {}, findings(inspection)), slot()];

  function check() {
    if (!name.form.reportValidity()) return;
    checked.load(async () => {
      const result = await post("inspect", multipart(file, spec()));
      fill(first);
      const fine = notice("good", `${format.counted(result.rows, "loan")} are ready for training.`);
      return [
        findings(result),
        result.problems.length === 0 && fine,
        outcomeTable(result.outcomes),
      ];
    }, "Checking");
  }

  async function action() {
    onStart(await post(path`models/${name.value}/train`, multipart(file, spec(), links.files[0])));
  }

  const summary = [["Rows", format.count(inspection.rows)], ...readingFacts(inspection.reading)];
  return form(
    { submit: "Train", action, beside: button("Check first", check) },
    card(
      { title: "2. How it was read" },
      h(
        "dl.inline",
        {},
        summary
          .filter(([, value]) => value != null)
          .map(([label, value]) => h("div", {}, h("dt.muted", {}, label), h("dd", {}, value))),
      ),
      first,
    ),
    card({ title: "3. Outcome and roles" }, editor.roles),
    card(
      { title: "4. Columns", note: "“Audit” columns are never scored, but get a report by group." },
      editor.columns,
      editor.derived,
    ),
    card({ title: "5. Model" }, model.element),
    checked,
  );
}
