// From a file of past loans to a training job.

import { ApiError, can, get, path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { button, field, fields, form, input, select } from "../lib/forms.js";
import { card, notice, stack, warnings } from "../lib/layout.js";
import { failure, slot } from "../lib/states.js";
import { jobCard } from "./job.js";
import { readingFacts, readOptions } from "./reading.js";
import { specEditor } from "./spec.js";

const METHODS = [["tuned", "Tuned"], ["exact", "Exact"]];

function multipart(file, spec, links) {
  const body = new FormData();
  body.append("file", file);
  body.append("spec", JSON.stringify(spec));
  if (links) body.append("links", links);
  return body;
}

export async function trainView({ query }) {
  const taken = can("read") ? (await get("models")).models.map(({ name }) => name) : null;
  const [inspected, progress] = [slot(), h("div.slot")];
  const read = readOptions(inspect);
  const setup = stack(card({ title: "1. Past loans" }, dropZone(inspect), read.element), inspected);
  let file = null;

  function inspect(chosen = file) {
    file = chosen;
    if (!file) return;
    fill(progress);
    const base = { read: read.values() };
    inspected.load(async () => {
      const inspection = await post("inspect", multipart(chosen, base));
      return trainingForm({ file: chosen, base, inspection, taken, name: query.model, onStart });
    }, "Reading the file");
  }

  // The form is only hidden, so that a failed or cancelled job costs no choices.
  function onStart(job) {
    setup.hidden = true;
    fill(progress, jobCard(job, ({ status }) => { setup.hidden = status === "succeeded"; }));
    progress.querySelector("button, a")?.focus();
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
  const zone = h("label.drop", { ondragover: over, ondragleave: over, ondrop: over },
    picker, name, h("span.muted", {}, "CSV, Excel, Parquet or JSON: one row a loan, with its outcome."));
  return zone;
}

function findings(inspection) {
  return [
    inspection.problems.map(({ detail, errors }) => failure(new ApiError({ detail, errors }))),
    warnings(inspection.warnings),
  ];
}

function trainingForm({ file, base, inspection, taken, name: suggested, onStart }) {
  const editor = specEditor(inspection.columns);
  const stem = file.name.replace(/\.[^.]*$/, "").replace(/[^\w.]+/g, "-").replace(/^[-_.]+/, "");
  const name = input({
    value: suggested ?? stem.slice(0, 64),
    required: true,
    pattern: "[A-Za-z0-9][A-Za-z0-9_.\\-]{0,63}",
    title: "Up to 64 letters, digits, “_”, “-” and “.”",
  });
  const fate = h("span");
  const tellFate = () => fill(fate, taken?.includes(name.value)
    ? "It exists, so this adds a version."
    : "Letters, digits, “_”, “-” and “.”");
  name.addEventListener("input", tellFate);
  tellFate();
  const method = select(METHODS, "tuned");
  const links = input({ type: "file" });
  const [first, checked] = [h("div.stack.slot", {}, findings(inspection)), slot()];
  const spec = () => ({ ...base, ...editor.values(), method: method.value });

  function check() {
    if (!name.form.reportValidity()) return;
    checked.load(async () => {
      const result = await post("inspect", multipart(file, spec()));
      fill(first);
      const fine = notice("good", `${format.counted(result.rows, "loan")} are ready for training.`);
      return [findings(result), result.problems.length === 0 && fine];
    }, "Checking");
  }

  async function action() {
    onStart(await post(path`models/${name.value}/train`, multipart(file, spec(), links.files[0])));
  }

  const summary = [["Rows", format.count(inspection.rows)], ...readingFacts(inspection.reading)];
  return form({ submit: "Train", action, beside: button("Check first", check) },
    card({ title: "2. How it was read" },
      h("dl.inline", {}, summary.filter(([, value]) => value != null).map(([label, value]) =>
        h("div", {}, h("dt.muted", {}, label), h("dd", {}, value)))),
      first),
    card({ title: "3. Outcome and roles" }, editor.roles),
    card({ title: "4. Columns", note: "“Audit” columns are never scored, but get a report by group." },
      editor.columns),
    card({ title: "5. Model" }, fields(
      field("Name", name, fate),
      field("Method", method, "Exact is the textbook kernel."),
      h("div.wide", {}, field("Customer links", links, "Optional: columns a, b and weight. Needs a customer id.")))),
    checked);
}
