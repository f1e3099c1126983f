import { get, post, query } from "../api.js";
import { budgetFields } from "../budget.js";
import { fill, h } from "../dom.js";
import { fields, labelled } from "../fields.js";
import { callout, empty, form, message, submit } from "../components.js";

function choice(file) {
  return h(
    "a.card.choice",
    { href: `#/start?${query({ file: file.file })}` },
    h("strong", null, file.name ?? file.file, file.error && h("span.pill", { "data-state": "failed" }, "has errors")),
    h("span", null, file.description),
    file.name && h("code.faint", null, file.file),
  );
}

function choices(files) {
  return [
    h("div.title", null, h("h1", null, "Start a workflow")),
    files.length
      ? h("div.choices", null, files.map(choice))
      : empty("No workflows in this folder", message("`runner init` lists patterns to start from.")),
  ];
}

function startForm(file) {
  const inputs = fields(file.inputs);
  const budget = budgetFields();
  const thread = h("input", { autocomplete: "off" });
  const mock = h("input", { type: "checkbox" });
  const send = async () => {
    const options = { budget: budget.read(), thread: thread.value.trim() || null, mock: mock.checked };
    const run = await post("/runs", { file: file.file, inputs: inputs.read(), ...options });
    location.hash = `#/runs/${run.run}`;
  };
  const options = h(
    "div.fields",
    null,
    labelled("Thread", thread, "optional", "Continue from the histories of this thread's last finished run."),
    budget.element,
    h("label.check", null, mock, "Mock: use placeholder replies and results, and call no model or tool"),
  );
  return form(
    { class: "card" },
    send,
    inputs.element.childElementCount ? inputs.element : h("p.faint", null, "This workflow takes no inputs."),
    h("details.more", null, h("summary", null, "Thread, budget and mock"), options),
    h("div.actions", null, submit("Start run")),
  );
}

function chosen(file) {
  return h(
    "div.narrow",
    null,
    h("a.back", { href: "#/start" }, "← All workflows"),
    h("div.title", null, h("h1", null, file.name ?? file.file), file.name && h("code.faint", null, file.file)),
    file.description && h("p.faint", null, file.description),
    file.error ? callout("failed", h("div.text.data", null, file.error)) : startForm(file),
  );
}

export function startPage(params) {
  const page = h("div.stack", null, h("p.faint", null, "Reading the folder…"));
  const show = (files) => {
    const file = files.find((one) => one.file === params.get("file"));
    fill(page, file ? chosen(file) : choices(files));
  };
  get("/files").then(show, (error) => fill(page, callout("failed", message(error.message))));
  return page;
}
