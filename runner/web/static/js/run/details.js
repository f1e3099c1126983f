// A step's one-line preview, and its full details.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { asText, isRecord, same } from "../json.js";
import { callout, message, section, valueView } from "../components.js";
import { dateTime, dollars, duration, number, oneLine, printable } from "../format.js";
import { last } from "./steps.js";

const metaLine = (...parts) => h("p.faint", null, parts.filter(Boolean).join(" · "));
const failure = (event) => callout("failed", message(event.error));
const data = (text) => h("div.text.data", null, printable(text));
const toolCalls = (chatMessage) => (chatMessage.calls ?? []).map((call) => data(`→ ${call.name} ${call.arguments}`));

export const verdict = (event) => [event.score !== null && `score ${asText(event.score)}`, event.passed && "passed"].filter(Boolean).join(", ");

function nodeOutcome(event) {
  const parts = [
    event.status === "skipped" && "skipped",
    event.kept && `kept round ${event.kept} of ${event.rounds}`,
    event.stopped && event.stopped !== "answer" && `stopped at ${event.stopped}`,
    event.errors && `${event.errors.length} left out`,
  ];
  return parts.filter(Boolean).join(", ");
}

export function preview(step) {
  const event = step.events.at(-1);
  if (!event) return "";
  if (event.error) return message(oneLine(event.error));
  if (step.type === "round") return verdict(event);
  if (step.type === "model") return oneLine(event.reply || (event.calls ?? []).map((call) => `→ ${call.name}`).join(" "));
  if (step.type !== "tool") return (event.event === "node.finished" && nodeOutcome(event)) || (step.kind ?? "");
  const { args } = event;
  return oneLine(isRecord(args) ? Object.entries(args).map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(", ") : args);
}

function turn(chatMessage) {
  const files = (chatMessage.files ?? []).map((file) => metaLine(`Attached: ${file.path}`, file.media_type));
  return h("div.turn", null, h("span.role", null, chatMessage.role), h("div", null, chatMessage.content && valueView(chatMessage.content), toolCalls(chatMessage), files));
}

function prompt(event, step) {
  const turns = h("div.turns", null, metaLine("Loading…"));
  get(`/runs/${event.run}/prompt`, { event: step.position }).then(
    (messages) => fill(turns, messages.map(turn)),
    (error) => fill(turns, callout("failed", message(error.message))),
  );
  return section("Prompt", event.turns_left_out > 0 && metaLine(`The oldest ${event.turns_left_out} of its turns were left out, to fit the model.`), turns);
}

function reply(event) {
  const tokens = `${number(event.input_tokens)} + ${number(event.output_tokens)} tokens${event.estimated ? " (estimated)" : ""}`;
  const cost = event.reused ? [`reused from ${event.reused}`] : [tokens, `cost ${dollars(event.usd)}`, duration(event.seconds)];
  const notes = [event.attempt > 1 && `attempt ${event.attempt}`, event.cut_off && `cut off by ${event.cut_off}`];
  return section("Reply", event.reply && valueView(event.reply), toolCalls(event), metaLine(...cost, ...notes));
}

function decision(event) {
  return section(
    `${event.decision} by ${event.by}`,
    event.note && valueView(event.note),
    !same(event.args, event.args_before) && [metaLine("With the arguments changed to:"), valueView(event.args, { exact: true })],
    "value" in event && valueView(event.value),
    metaLine(dateTime(event.time)),
  );
}

const RENDERERS = {
  "model.called": prompt,
  "model.replied": reply,
  "model.failed": failure,
  "tool.called": (event) => metaLine(`Attempt ${event.attempt}`, `allowed by ${event.allowed_by}`),
  "tool.returned": (event) => section(event.settled_by ? `Result, as stated by ${event.settled_by}` : "Result", valueView(event.result)),
  "tool.failed": failure,
  "approval.requested": (event) =>
    event.kind === "ask"
      ? section("Question", valueView(event.question))
      : metaLine(event.kind === "in_doubt" ? "In doubt, so a person was asked" : "A person was asked", event.warning),
  "approval.decided": decision,
  "round.finished": (event) => section("Result", valueView(event.result)),
  "error.caught": (event) => callout("paused", "Continued after: ", message(event.error)),
  "node.finished": (event, step) =>
    event === last(step, "node.finished") && (event.error ? failure(event) : event.status === "ok" && section("Result", valueView(event.result))),
};

export function details(step) {
  const [first] = step.events;
  const call = step.type === "tool" && first;
  return [
    call && section("Arguments", valueView(call.args, { exact: true })),
    call?.reason && section("The model's reason", valueView(call.reason)),
    step.events.map((event) => RENDERERS[event.event]?.(event, step)),
    step.type !== "model" && h("code.faint", null, step.key),
  ];
}
