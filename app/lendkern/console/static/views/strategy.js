// Rules, segments and grades: edited, checked as they are typed, simulated, and saved.

import { get, path, post, put } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { draft } from "../lib/drafts.js";
import { afterPause, button, confirm, field, fields, form, input, select } from "../lib/forms.js";
import { card, notice, stack, warnings } from "../lib/layout.js";
import { faultText } from "../lib/messages.js";
import { deferred, failure, slot, toast } from "../lib/states.js";
import { unsaved, write } from "../lib/writes.js";
import { differenceTable, policySince } from "./history.js";
import { strategyParts } from "./parts.js";
import { simulationResult } from "./simulation.js";

const LISTS = ["rules", "segments", "grades"];

export async function strategyView({ id: name }) {
  const route = path`models/${name}/policy`;
  const policy = await get(route);
  const typed = draft(route, policy);
  const parts = strategyParts(typed.start);
  const values = () =>
    Object.fromEntries(Object.entries(parts).map(([part, own]) => [part, own.values()]));
  const proposal = typed.changes; // parts that nobody touched are not sent
  const [remarks, simulated] = [h("div.stack.slot", { role: "status" }), slot()];
  let latest = 0;

  async function check() {
    const mine = ++latest;
    const review = { errors: [], ...(await post(`${route}/check`, proposal()).catch(refused)) };
    if (mine === latest) showReview(review);
    return review;
  }

  function showReview({ errors, warnings: doubts }) {
    const partOf = ({ field, row }) => row && LISTS.find((part) => field?.split(".")[0] === part);
    for (const part of LISTS) parts[part].mark(errors.filter((fault) => partOf(fault) === part));
    const others = errors.filter((fault) => !partOf(fault));
    const lines = others.map((fault) => h("p", {}, faultText(fault, "invalid_policy")));
    fill(remarks, lines.length > 0 && notice("bad", lines), warnings(doubts));
  }

  async function save() {
    const request = proposal();
    const { errors, differences } = await check();
    if (errors.length) return toast("Nothing is saved until the errors are corrected.");
    if (!differences.length) return toast("Nothing has changed.");
    const action = () =>
      write(() => put(route, request, policy), {
        done: ({ version }) => `Policy ${version} is in force.`,
        whatChanged: () => policySince(policy),
        draft: typed,
      });
    confirm(
      { title: "Save this strategy?", submit: "Put in force", action },
      h("p", {}, "It applies at once, to every version of this model."),
      differenceTable(differences),
    );
  }

  const checkSoon = afterPause(() => check().catch((error) => fill(remarks, failure(error))));
  const editor = form(
    { submit: "Save strategy", action: save, scope: "admin" },
    unsaved(typed),
    Object.values(parts).map(({ title, note, element }) => card({ title, note }, element)),
    remarks,
  );
  typed.follow(editor, values).addEventListener("input", () => {
    checkSoon();
    simulated.clear(); // it was of another proposal
  });
  return [editor, simulation(route, proposal, simulated, editor), history(route, policy.version)];
}

/** A refusal of the policy itself, as a review; any other error is thrown on. */
function refused(error) {
  if (error.status !== 422 && error.status !== 409) throw error;
  return { errors: error.status === 422 ? error.faults : [error], warnings: [] };
}

function simulation(route, proposal, result, editor) {
  const [since, until] = [input({ type: "date" }), input({ type: "date" })];
  const file = input({ type: "file" });
  function run() {
    if (!file.files.length) {
      return post(`${route}/simulate`, proposal(), { since: since.value, until: until.value });
    }
    const body = new FormData();
    body.set("file", file.files[0]);
    body.set("policy", JSON.stringify(proposal()));
    return post(`${route}/simulate`, body);
  }
  const action = () =>
    editor.reportValidity() && result.load(async () => simulationResult(await run()), "Simulating");
  return card(
    { title: "Simulation", note: "The strategy above beside the one in force. Nothing is saved." },
    fields(
      field("From (UTC)", since),
      field("Through (UTC)", until),
      field("Or a file of applicants", file, "In place of the recorded decisions."),
    ),
    h("div.actions", {}, button("Simulate", action)),
    result,
  );
}

function history(route, current) {
  if (current === 1) return null;
  const numbers = Array.from({ length: current }, (_, place) => current - place);
  const [before, after] = [current - 1, current].map((chosen) => select(numbers, chosen));
  const compared = async () => {
    const query = { before: before.value, after: after.value };
    return differenceTable((await get(`${route}/differences`, query)).differences);
  };
  const result = deferred(compared);
  for (const choice of [before, after])
    choice.addEventListener("change", () => result.load(compared));
  return card(
    { title: "Between two policies" },
    stack(fields(field("Earlier policy", before), field("Later policy", after)), result),
  );
}
