// The top of a run's page: its status, usage, controls and outcome.

import { post } from "../api.js";
import { budgetFields } from "../budget.js";
import { h, redraw } from "../dom.js";
import { callout, form, message, pill, submit, valueView } from "../components.js";
import { dateTime, dollars, duration, escapeInvisible, number } from "../format.js";

function figures({ usage }, seconds) {
  const all = {
    Cost: dollars(usage.usd),
    "Model calls": number(usage.model_calls),
    "Tool calls": number(usage.tool_calls),
    "Tokens in": number(usage.input_tokens),
    "Tokens out": number(usage.output_tokens),
    Time: duration(seconds),
  };
  return Object.entries(all).map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value)));
}

function controls(run) {
  const action = (verb, label, kind) => form(null, () => post(`/runs/${run.run}/${verb}`), submit(label, kind));
  if (run.stoppable) return action("stop", "Stop", "danger");
  if (run.status === "running") return h("span.faint", null, "Running in another process. Stop it there.");
  if (run.status === "queued") return h("span.faint", null, "Waiting for a worker.");
  const canResume = ["failed", "interrupted"].includes(run.status) || (run.status === "paused" && !run.pending.length);
  return canResume && action("resume", "Resume");
}

function higherBudget(run, key) {
  const budget = budgetFields(key ? [key] : undefined, Boolean(key));
  const send = () => post(`/runs/${run.run}/resume`, { budget: budget.read() });
  return form({ class: "card" }, send, budget.element, h("div.actions", null, submit("Resume with this budget")));
}

const panel = (title, value) => h("section.card", { "aria-label": title }, h("h2", null, title), h("div.scroll", null, valueView(value)));

function outcomeView(run, key) {
  const describeWrite = (write) => [h("code", null, escapeInvisible(`${write.tool} ${JSON.stringify(write.args)}`)), " at ", h("code", null, write.path)];
  return [
    run.notice && callout("paused", message(run.notice)),
    run.error && callout(run.status, message(run.error)),
    run.unsettled.map((write) => callout("paused", "Warning: ", describeWrite(write), " may or may not have happened.")),
    run.status === "limit" && higherBudget(run, key),
    (run.status === "done" || run.output !== null) && panel(run.status === "done" ? "Result" : "Result so far", run.output),
  ];
}

export function summary(steps) {
  const [name, actions, spend] = [h("div.name"), h("div.controls"), h("dl.card.figures")];
  const [outcome, inputs] = [h("div.stack"), h("div.stack")];
  const show = (run) => {
    redraw(name, run.status, () => [
      h("div", { role: "status" }, h("h1", null, run.workflow), pill(run.status), run.mock && h("span.tag", null, "mock")),
      h("p.faint", null, h("code", null, run.run), ` · ${dateTime(run.started)}`, run.thread && ` · thread ${run.thread}`),
    ]);
    redraw(actions, [run.status, run.stoppable, run.pending.length], () => controls(run));
    const seconds = steps.isLive ? steps.now : run.usage.seconds;
    redraw(spend, [run.usage, seconds], () => figures(run, seconds));
    redraw(outcome, [run.status, run.notice, run.error, run.unsettled, steps.end?.time], () => outcomeView(run, steps.end?.key));
    redraw(inputs, null, () => Object.keys(steps.start.inputs).length > 0 && panel("Inputs", steps.start.inputs));
  };
  return { head: [h("div.title", null, name, actions), spend], outcome, inputs, show };
}
