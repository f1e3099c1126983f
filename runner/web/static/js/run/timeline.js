// Each step is a row with a time bar. A row expands to show its prompts, replies and tool calls.

import { fill, h, redraw, syncChildren } from "../dom.js";
import { button, riskBadge } from "../components.js";
import { duration, number, oneLine } from "../format.js";
import { details, preview } from "./details.js";

const PAGE = 300;

function row(step, steps) {
  const [label, took, bar, body] = [h("span.step-label"), h("span.took"), h("span.bar"), h("div.step-body")];
  const mark = h("span.mark", { role: "img" });
  const line = h("summary", null, mark, label, h("span.track", null, bar), took);
  const open = () => element.open && redraw(body, step.events.length, () => details(step));
  const element = h("details.step", { "data-type": step.type, ontoggle: open }, line, body);
  element.style.setProperty("--depth", step.depth);
  const update = (total) => {
    const state = steps.stateOf(step);
    const seconds = (state === "running" ? total : step.to) - step.from;
    const risk = step.events.find((event) => event.risk)?.risk;
    element.dataset.state = mark.ariaLabel = state;
    redraw(label, step.events.length, () => [h("strong", null, oneLine(step.label)), risk && riskBadge(risk), h("span.faint", null, preview(step))]);
    took.textContent = duration(seconds);
    bar.style.left = `${(100 * step.from) / total}%`;
    bar.style.width = `${(100 * seconds) / total}%`;
    open();
  };
  return { element, update };
}

export function timeline(steps, onClear) {
  const [list, filter, rest] = [h("div.steps"), h("span.filter"), h("div.actions")];
  const rows = new Map();
  let limit = PAGE;
  let node = null;

  function show() {
    const all = [...steps.all()].filter((step) => !node || `${step.node}/`.startsWith(`${node}/`));
    const visible = all.slice(0, limit).map((step) => rows.get(step) ?? rows.set(step, row(step, steps)).get(step));
    const total = Math.max(steps.now, 0.001);
    for (const one of visible) one.update(total);
    syncChildren(list, visible.map((one) => one.element));
    redraw(rest, [all.length, limit], () =>
      all.length ? all.length > limit && button(`Show more (${number(all.length - limit)} left)`, more) : h("p.faint", null, "Nothing has run here."),
    );
  }

  function more() {
    limit += PAGE;
    show();
  }

  function only(name) {
    node = name;
    fill(filter, node && button(`Only ${node} ✕`, onClear, "small"));
    show();
    head.scrollIntoView({ block: "nearest" });
  }

  const head = h("header", null, h("h2", null, "Timeline"), filter);
  return { element: h("section.card.timeline", { "aria-label": "Timeline" }, head, list, rest), show, only };
}
