// For each loop: the score by round, and what changed from one draft to the next.

import { h, redraw } from "../dom.js";
import { asText, isRecord } from "../json.js";
import { printable } from "../format.js";
import { verdict } from "./details.js";
import { diff } from "./diff.js";
import { last } from "./steps.js";

const finishedRounds = (loop) => loop.children.map((round) => last(round, "round.finished")).filter(Boolean);

function changes(before, after) {
  const text = (value) => printable(asText(value) ?? "");
  const marked = ({ kept, removed, added }) => [kept, removed && h("del", null, removed), added && h("ins", null, added)];
  return h("div.text", null, diff(text(before), text(after)).map(marked));
}

/** A record is compared field by field, so that its texts keep their lines. */
function draft(before, after) {
  if (!isRecord(before) || !isRecord(after)) return changes(before, after);
  const names = Object.keys({ ...after, ...before });
  return h("dl.record", null, names.map((name) => [h("dt", null, printable(name)), h("dd", null, changes(before[name], after[name]))]));
}

function columns(finished, chosen, choose) {
  const scores = finished.map((event) => Number(JSON.stringify(event.score ?? 0)) || Number(event.score === true));
  const [low, high] = [Math.min(0, ...scores), Math.max(...scores)];
  const { kept } = finished.at(-1);
  return finished.map((event, index) => {
    const column = event.score !== null && h("span.column", { "data-state": event.passed ? "ok" : "running" });
    if (column) column.style.height = `${3 + (high > low ? (53 * (scores[index] - low)) / (high - low) : 0)}px`;
    const name = [`Round ${event.round}`, verdict(event), event.round === kept && "kept"].filter(Boolean).join(", ");
    const score = typeof event.score === "number" ? Number(event.score.toPrecision(4)) : event.score;
    return h(
      "button.round",
      { type: "button", "aria-label": name, title: name, "aria-pressed": String(event === chosen), onclick: () => choose(event.round) },
      column && [h("strong", null, asText(score)), column],
      h("span.faint", null, event.round === kept ? `${event.round} · kept` : `${event.round}`),
    );
  });
}

export function rounds(steps) {
  const element = h("div.stack");
  const chosen = { loop: null, round: null };

  function draw(loops) {
    const loop = loops.find((one) => one.key === chosen.loop) ?? loops[0];
    const finished = finishedRounds(loop);
    const round = finished.find((event) => event.round === chosen.round) ?? finished.at(-1);
    const before = finished[finished.indexOf(round) - 1];
    const choose = (change) => {
      Object.assign(chosen, change);
      show();
    };
    const options = loops.map((one) => h("option", { value: one.key, selected: one === loop }, one.key));
    const onchange = (event) => choose({ loop: event.target.value, round: null });
    const which = loops.length > 1 ? h("select", { "aria-label": "Loop", onchange }, options) : h("code.faint", null, loop.key);
    return h(
      "section.card",
      { "aria-label": "Rounds" },
      h("header", null, h("h2", null, round.score === null ? "Rounds" : "Score by round"), which),
      h("div.rounds", null, columns(finished, round, (number) => choose({ round: number }))),
      h("h4", null, before ? `Changes from round ${before.round} to ${round.round}` : `Round ${round.round}`),
      h("div.scroll", null, draft((before ?? round).result, round.result)),
    );
  }

  function show() {
    const loops = [...steps.all()].filter((step) => step.kind === "loop" && finishedRounds(step).length);
    const state = [chosen, loops.map((loop) => finishedRounds(loop).map((event) => event.time))];
    redraw(element, state, () => loops.length > 0 && draw(loops));
  }

  return { element, show };
}
