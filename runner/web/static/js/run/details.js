// What a step says: in a line, and in full.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { asText, isRecord, same } from "../json.js";
import { callout, message, section, shown } from "../parts.js";
import { dollars, duration, moment, number, oneLine, printable } from "../words.js";
import { last } from "./steps.js";

const facts = (...parts) => h("p.faint", null, parts.filter(Boolean).join(" · "));
const failure = (event) => callout("failed", message(event.error));
const data = (text) => h("div.text.data", null, printable(text));
const callsOf = (said) => (said.calls ?? []).map((call) => data(`→ ${call.name} ${call.arguments}`));

export const verdict = (event) => [event.score !== null && `score ${asText(event.score)}`, event.passed && "passed"].filter(Boolean).join(", ");

function ending(event) {
  const parts = [
    event.status === "skipped" && "skipped",
    event.kept && `kept round ${event.kept} of ${event.rounds}`,
    event.stopped && event.stopped !== "answer" && `stopped at ${event.stopped}`,
    event.errors && `${event.errors.length} left out`,
  ];
  return parts.filter(Boolean).join(", ");
}

export function gist(step) {
  const event = step.events.at(-1);
  if (!event) return "";
  if (event.error) return message(oneLine(event.error));
  if (step.type === "round") return verdict(event);
  if (step.type === "model") return oneLine(event.reply || (event.calls ?? []).map((call) => `→ ${call.name}`).join(" "));
  if (step.type !== "tool") return (event.event === "node.finished" && ending(event)) || (step.kind ?? "");
  const { args } = event;
  return oneLine(isRecord(args) ? Object.entries(args).map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(", ") : args);
}

function turn(said) {
  const files = (said.files ?? []).map((file) => facts(`Attached: ${file.path}`, file.media_type));
  return h("div.turn", null, h("span.role", null, said.role), h("div", null, said.content && shown(said.content), callsOf(said), files));
}

function prompt(event, step) {
  const turns = h("div.turns", null, facts("Loading…"));
  get(`/runs/${event.run}/prompt`, { event: step.position }).then(
    (messages) => fill(turns, messages.map(turn)),
    (error) => fill(turns, callout("failed", message(error.message))),
  );
  return section("Prompt", event.turns_left_out > 0 && facts(`The oldest ${event.turns_left_out} of its turns were left out, to fit the model.`), turns);
}

function reply(event) {
  const tokens = `${number(event.input_tokens)} + ${number(event.output_tokens)} tokens${event.estimated ? " (estimated)" : ""}`;
  const cost = event.reused ? [`reused from ${event.reused}`] : [tokens, `cost ${dollars(event.usd)}`, duration(event.seconds)];
  const notes = [event.attempt > 1 && `attempt ${event.attempt}`, event.cut_off && `cut off by ${event.cut_off}`];
  return section("Reply", event.reply && shown(event.reply), callsOf(event), facts(...cost, ...notes));
}

function decision(event) {
  return section(
    `${event.decision} by ${event.by}`,
    event.note && shown(event.note),
    !same(event.args, event.args_before) && [facts("With the arguments changed to:"), shown(event.args, { exact: true })],
    "value" in event && shown(event.value),
    facts(moment(event.time)),
  );
}

const PARTS = {
  "model.called": prompt,
  "model.replied": reply,
  "model.failed": failure,
  "tool.called": (event) => facts(`Attempt ${event.attempt}`, `allowed by ${event.allowed_by}`),
  "tool.returned": (event) => section(event.settled_by ? `Result, as stated by ${event.settled_by}` : "Result", shown(event.result)),
  "tool.failed": failure,
  "approval.requested": (event) =>
    event.kind === "ask"
      ? section("Question", shown(event.question))
      : facts(event.kind === "in_doubt" ? "In doubt, so a person was asked" : "A person was asked", event.warning),
  "approval.decided": decision,
  "round.finished": (event) => section("Result", shown(event.result)),
  "error.caught": (event) => callout("paused", "Went on after: ", message(event.error)),
  "node.finished": (event, step) =>
    event === last(step, "node.finished") && (event.error ? failure(event) : event.status === "ok" && section("Result", shown(event.result))),
};

export function details(step) {
  const [first] = step.events;
  const call = step.type === "tool" && first;
  return [
    call && section("Arguments", shown(call.args, { exact: true })),
    call?.reason && section("The model's reason", shown(call.reason)),
    step.events.map((event) => PARTS[event.event]?.(event, step)),
    step.type !== "model" && h("code.faint", null, step.key),
  ];
}
