import { get, query } from "../api.js";
import { h, redraw } from "../dom.js";
import { empty, message, pill } from "../components.js";
import { poll } from "../poll.js";
import { ago, dateTime, dollars, duration, number, oneLine } from "../format.js";

const PAGE = 50;
const STATUSES = ["queued", "running", "paused", "done", "failed", "limit", "interrupted"];

function preview(run) {
  const [item] = run.pending;
  if (item) return item.kind === "ask" ? `Asks: ${oneLine(item.question)}` : `Waiting for a decision on ${oneLine(item.tool)}`;
  return run.error ? message(oneLine(run.error)) : oneLine(run.output ?? "");
}

function row(run) {
  const { usage } = run;
  const name = [h("a", { href: `#/runs/${run.run}` }, run.workflow), run.mock && h("span.tag", null, "mock")];
  return h(
    "tr",
    null,
    h("td.status", null, pill(run.status)),
    h("td.what", null, h("div", null, name, h("code.faint", null, run.run)), h("div.faint", null, preview(run))),
    h("td.figure.wide", null, number(usage.model_calls)),
    h("td.figure.wide", null, number(usage.input_tokens + usage.output_tokens)),
    h("td", { class: `figure cost ${usage.usd === null ? "faint" : ""}` }, dollars(usage.usd)),
    h("td.figure.wide", null, duration(usage.seconds)),
    h("td.figure.when.faint", { title: dateTime(run.started) }, ago(run.started)),
  );
}

function table(runs) {
  const figures = ["Model calls", "Tokens", "Cost", "Time", "Started"].map((title) => h("th.figure", null, title));
  const head = h("tr", null, h("th", null, "Status"), h("th", null, "Workflow"), figures);
  return h("div.card.flush", null, h("table.runs", null, h("thead", null, head), h("tbody", null, runs.map(row))));
}

export function runsPage(signal, params) {
  const filter = Object.fromEntries(["status", "workflow", "before"].map((key) => [key, params.get(key) ?? ""]));
  const address = (before) => `#/runs?${query({ ...filter, before })}`;
  const choose = (key, all, names) => {
    const onchange = (event) => {
      Object.assign(filter, { [key]: event.target.value, before: "" });
      history.replaceState(null, "", address());
      refresh();
    };
    const options = names.map((name) => h("option", { value: name, selected: name === filter[key] }, name));
    return h("select", { "aria-label": `Filter by ${key}`, onchange }, h("option", { value: "" }, all), options);
  };
  const filters = h("div.filters", null, choose("status", "Any status", STATUSES));
  get("/workflows").then((names) => filters.append(choose("workflow", "Any workflow", names)), () => {}); // the poll below reports the error

  const listing = (runs, hasOlder) => [
    runs.length
      ? table(runs)
      : Object.values(filter).some(Boolean)
        ? empty("No runs match", "Try another filter.")
        : empty("No runs yet", h("a", { href: "#/start" }, "Start a workflow"), ", here or in a terminal."),
    h(
      "div.actions",
      null,
      filter.before && h("a.button", { href: address() }, "Newest"),
      hasOlder && h("a.button", { href: address(runs.at(-1).run) }, "Older"),
    ),
  ];
  const list = h("div.stack");
  const refresh = poll(signal, async () => {
    const runs = await get("/runs", { ...filter, limit: PAGE + 1 });
    redraw(list, [runs, filter, runs.map((run) => ago(run.started))], () => listing(runs.slice(0, PAGE), runs.length > PAGE));
    return 2000;
  });
  return [h("div.title", null, h("h1", null, "Runs"), filters), list];
}
