// A card for each pending request, on which a person approves, denies or answers it.

import { post } from "./api.js";
import { fill, h, syncChildren } from "./dom.js";
import { labelled, valueField } from "./fields.js";
import { button, callout, form, message, riskBadge, section, submit, toast, valueView } from "./components.js";
import { escapeInvisible } from "./format.js";

const NO_INPUTS = { element: null, read: () => ({}) };

function answerInput(key, label, schema, initial) {
  const { element, read } = valueField(label, schema, initial);
  return { element, read: () => ({ [key]: read() }) };
}

/** Returns the possible responses. The first is shown at once, and each of the others has a button that opens it. */
function responseOptions(item) {
  const yes = { decision: "approved", inputs: () => NO_INPUTS };
  const no = { decision: "denied", inputs: () => NO_INPUTS, openLabel: "Deny…", submitLabel: "Deny", kind: "danger" };
  const value = (label) => () => answerInput("value", label, item.returns);
  if (item.kind === "ask") return [item.returns ? { ...yes, submitLabel: "Answer", inputs: value("Answer") } : { ...yes, submitLabel: "Approve" }, no];
  if (item.kind === "in_doubt") {
    return [
      {},
      { ...yes, openLabel: "It did happen…", submitLabel: "Record this result", inputs: value("Result") },
      { ...yes, openLabel: "Call it again…", submitLabel: "Call it again" },
      { ...no, openLabel: "Count it as failed…", submitLabel: "Count it as failed" },
    ];
  }
  const edit = { ...yes, openLabel: "Edit…", submitLabel: "Approve with edits", inputs: () => answerInput("args", "Arguments", item.params, item.args) };
  const happened = { ...yes, openLabel: "It has happened already…", submitLabel: "Record this result", inputs: value("Result") };
  return [{ ...yes, submitLabel: "Approve" }, edit, ...(item.warning ? [happened] : []), no];
}

function requestDetails(item) {
  if (item.kind === "ask") return valueView(item.question);
  const fields = Object.entries(item.params?.properties ?? {});
  const defaults = fields.filter(([name, field]) => !(name in item.args) && "default" in field).map(([name, field]) => [name, field.default]);
  return [
    item.kind === "in_doubt" &&
      callout("paused", "This call was interrupted, so it may or may not have happened. Check the system that it writes to."),
    item.warning && callout("paused", "Warning: ", message(item.warning)),
    section("Arguments", valueView(item.args, { exact: true })),
    defaults.length > 0 && section("Default values", valueView(Object.fromEntries(defaults), { exact: true })),
    item.reason && section("The model's reason", valueView(item.reason)),
  ];
}

async function decide(item, body) {
  try {
    const run = await post(`/pending/${encodeURIComponent(item.id)}`, body);
    const rest = run.notice ? ` But ${run.notice}` : run.status === "paused" ? "" : " The run continues.";
    toast(`${body.decision === "denied" ? "Denial" : item.kind === "tool" ? "Approval" : "Answer"} recorded.${rest}`);
  } catch (error) {
    if (error.status !== 409) throw error;
    toast(error.message); // someone else decided first, and the card is about to be removed
  }
}

function card(item, origin) {
  const options = responseOptions(item);
  const formArea = h("div.decide");
  let draft = "";
  const open = (option, focus = true) => {
    const isFirst = option === options[0];
    const inputs = option.inputs?.() ?? NO_INPUTS;
    const note = h("input", { autocomplete: "off", value: draft, oninput: () => (draft = note.value) });
    const name = h("input", { value: localStorage.getItem("name"), oninput: () => localStorage.setItem("name", name.value) });
    const send = () => {
      const by = localStorage.getItem("name")?.trim() || null;
      return decide(item, { decision: option.decision, note: note.value.trim() || null, by, ...inputs.read() });
    };
    const others = isFirst ? options.slice(1).map((other) => button(other.openLabel, () => open(other))) : button("Back", () => open(options[0]));
    const noteAndName = h("div.fields.across", null, labelled("Note", note, "optional"), labelled("Your name", name, "optional"));
    const onkeydown = (event) => event.key === "Enter" && event.target.matches("input") && event.preventDefault(); // Enter in a note must not approve
    const collapsed = () => h("details.more", { onkeydown }, h("summary", null, "Add a note or your name"), noteAndName);
    const extras = isFirst ? option.submitLabel && collapsed() : noteAndName;
    fill(formArea, form(null, send, inputs.element, extras, h("div.actions", null, option.submitLabel && submit(option.submitLabel, option.kind), others)));
    if (focus) formArea.querySelector(isFirst ? "button:last-child" : "input, textarea, select").focus();
  };
  open(options[0], false);
  const title = item.kind === "ask" ? ["A question"] : [item.kind === "tool" ? "Call " : "In doubt: ", h("code", null, escapeInvisible(item.tool))];
  const where = h("span.faint", null, origin?.(item), "at ", h("code", null, item.path));
  const head = h("header", null, h("h2", null, title), item.risk && riskBadge(item.risk), where);
  return h("article.card.approval", { "data-id": item.id, tabindex: -1 }, head, requestDetails(item), formArea);
}

/** `show(items)` does not redraw the cards that stay, so text that is being typed into them is kept. */
export function approvalList(origin) {
  const element = h("div.approvals");
  let cards = new Map();
  const show = (items) => {
    const hadFocus = element.contains(document.activeElement);
    if ([...cards.keys()].some((id, index) => id !== items[index]?.id)) {
      // Cards are about to move, and a click that was meant for one must not land on another.
      element.classList.add("moving");
      setTimeout(() => element.classList.remove("moving"), 700);
    }
    cards = new Map(items.map((item) => [item.id, cards.get(item.id) ?? card(item, origin)]));
    syncChildren(element, [...cards.values()]);
    if (hadFocus && !element.contains(document.activeElement)) {
      (element.firstChild ?? document.querySelector("main")).focus({ preventScroll: true });
    }
  };
  return { element, show };
}
