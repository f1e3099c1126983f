// What waits for a person, as a card on which they decide.

import { post } from "./api.js";
import { arrange, fill, h } from "./dom.js";
import { labelled, valueField } from "./fields.js";
import { button, callout, form, message, riskBadge, section, shown, submit, toast } from "./parts.js";
import { exactly } from "./words.js";

const NOTHING = { element: null, read: () => ({}) };

function answering(key, label, schema, initial) {
  const { element, read } = valueField(label, schema, initial);
  return { element, read: () => ({ [key]: read() }) };
}

/** The ways to answer. The first is offered at once, and each other has a button that opens it. */
function waysOf(item) {
  const yes = { decision: "approved", inputs: () => NOTHING };
  const no = { decision: "denied", inputs: () => NOTHING, opens: "Deny…", sends: "Deny", kind: "danger" };
  const value = (label) => () => answering("value", label, item.returns);
  if (item.kind === "ask") return [item.returns ? { ...yes, sends: "Answer", inputs: value("Answer") } : { ...yes, sends: "Approve" }, no];
  if (item.kind === "in_doubt") {
    return [
      {},
      { ...yes, opens: "It did happen…", sends: "Record this result", inputs: value("Result") },
      { ...yes, opens: "Call it again…", sends: "Call it again" },
      { ...no, opens: "Count it as failed…", sends: "Count it as failed" },
    ];
  }
  const edit = { ...yes, opens: "Edit…", sends: "Approve with edits", inputs: () => answering("args", "Arguments", item.params, item.args) };
  const happened = { ...yes, opens: "It has happened already…", sends: "Record this result", inputs: value("Result") };
  return [{ ...yes, sends: "Approve" }, edit, ...(item.warning ? [happened] : []), no];
}

function subject(item) {
  if (item.kind === "ask") return shown(item.question);
  const fields = Object.entries(item.params?.properties ?? {});
  const defaults = fields.filter(([name, field]) => !(name in item.args) && "default" in field).map(([name, field]) => [name, field.default]);
  return [
    item.kind === "in_doubt" &&
      callout("paused", "This call was cut off, so it may or may not have happened. Check in the system that it writes to."),
    item.warning && callout("paused", "Take care: ", message(item.warning)),
    section("Arguments", shown(item.args, { exact: true })),
    defaults.length > 0 && section("Left to their defaults", shown(Object.fromEntries(defaults), { exact: true })),
    item.reason && section("The model's reason", shown(item.reason)),
  ];
}

async function decide(item, body) {
  try {
    const run = await post(`/pending/${encodeURIComponent(item.id)}`, body);
    const rest = run.notice ? ` But ${run.notice}` : run.status === "paused" ? "" : " The run goes on.";
    toast(`${body.decision === "denied" ? "Denial" : item.kind === "tool" ? "Approval" : "Answer"} recorded.${rest}`);
  } catch (error) {
    if (error.status !== 409) throw error;
    toast(error.message); // somebody else was first, and the card is about to go
  }
}

function card(item, origin) {
  const ways = waysOf(item);
  const place = h("div.decide");
  let draft = "";
  const open = (way, focus = true) => {
    const isFirst = way === ways[0];
    const inputs = way.inputs?.() ?? NOTHING;
    const note = h("input", { autocomplete: "off", value: draft, oninput: () => (draft = note.value) });
    const name = h("input", { value: localStorage.getItem("name"), oninput: () => localStorage.setItem("name", name.value) });
    const send = () => {
      const by = localStorage.getItem("name")?.trim() || null;
      return decide(item, { decision: way.decision, note: note.value.trim() || null, by, ...inputs.read() });
    };
    const others = isFirst ? ways.slice(1).map((other) => button(other.opens, () => open(other))) : button("Back", () => open(ways[0]));
    const signature = h("div.fields.across", null, labelled("Note", note, "optional"), labelled("Your name", name, "optional"));
    const onkeydown = (event) => event.key === "Enter" && event.target.matches("input") && event.preventDefault(); // a note is no yes
    const folded = () => h("details.more", { onkeydown }, h("summary", null, "Add a note or your name"), signature);
    const extras = isFirst ? way.sends && folded() : signature;
    fill(place, form(null, send, inputs.element, extras, h("div.actions", null, way.sends && submit(way.sends, way.kind), others)));
    if (focus) place.querySelector(isFirst ? "button:last-child" : "input, textarea, select").focus();
  };
  open(ways[0], false);
  const title = item.kind === "ask" ? ["A question"] : [item.kind === "tool" ? "Call " : "In doubt: ", h("code", null, exactly(item.tool))];
  const where = h("span.faint", null, origin?.(item), "at ", h("code", null, item.path));
  const head = h("header", null, h("h2", null, title), item.risk && riskBadge(item.risk), where);
  return h("article.card.approval", { "data-id": item.id, tabindex: -1 }, head, subject(item), place);
}

/** `show(items)` leaves alone the cards that stay, and so what is being typed into them. */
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
    arrange(element, [...cards.values()]);
    if (hadFocus && !element.contains(document.activeElement)) {
      (element.firstChild ?? document.querySelector("main")).focus({ preventScroll: true });
    }
  };
  return { element, show };
}
