// Small components that several pages use.

import { fill, h } from "./dom.js";
import { asText, isRecord } from "./json.js";
import { escapeInvisible, printable } from "./format.js";

export const pill = (state) => h("span.pill", { "data-state": state }, state);

export const riskBadge = (risk) => h("span.risk", { "data-risk": risk, title: `Risk: ${risk}` }, risk);

/** Renders one of the runner's own messages, in which backticks mark names and commands. */
export const message = (text) =>
  printable(text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()))
    .split(/`([^`\n]+)`/)
    .map((part, index) => (index % 2 ? h("code", null, part) : part));

export const callout = (tone, ...children) => h("div.callout", { "data-state": tone }, children);

export const empty = (title, ...children) => h("div.empty", null, h("strong", null, title), h("p", null, children));

export const section = (title, ...children) => h("section.part", null, h("h4", null, title), children);

/** Renders text as it is, a record as a list of its fields, and anything else as JSON. */
export function valueView(value, { exact = false, depth = 0 } = {}) {
  const clean = exact ? escapeInvisible : printable;
  if (isRecord(value) && Object.keys(value).length && depth === 0) {
    const field = ([name, item]) => [h("dt", null, clean(name)), h("dd", null, valueView(item, { exact, depth: 1 }))];
    return h("dl.record", null, Object.entries(value).map(field));
  }
  const isProse = typeof value === "string" && value !== "" && !exact;
  return isProse ? h("div.text", null, clean(value)) : h("div.text.data", null, clean(dataText(value)));
}

/** A string keeps its quotes, so that "30" differs from 30, and keeps its line breaks. */
const dataText = (value) => (typeof value === "string" ? `"${value}"` : asText(value));

export function toast(text) {
  const note = h("p", null, message(text));
  fill(document.getElementById("toast"), note);
  setTimeout(() => note.remove(), 7000);
}

/** A form that ignores submits while one is in flight, and shows an error above its last child. */
export function form(attributes, send, ...children) {
  const errorArea = h("div", { role: "alert" });
  const element = h("form", attributes, children.slice(0, -1), errorArea, children.at(-1));
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    fill(errorArea);
    try {
      await send();
    } catch (error) {
      fill(errorArea, callout("failed", message(error.message)));
    }
    element.ariaBusy = null;
  });
  element.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.matches("textarea")) element.requestSubmit();
  });
  return element;
}

export const button = (label, onclick, kind = "") => h("button", { type: "button", class: kind || null, onclick }, label);

export const submit = (label, kind = "primary") => h("button", { type: "submit", class: kind }, label);
