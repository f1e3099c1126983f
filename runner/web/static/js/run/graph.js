// The workflow's graph, coloured by the state of each node. Choosing a node narrows the timeline to it.

import { picture } from "../api.js";
import { fill, h, shape } from "../dom.js";
import { button } from "../parts.js";
import { worst } from "./steps.js";

const MARKS = { running: "●", ok: "✓", failed: "✕", paused: "?", limit: "!", stopped: "■", skipped: "–" };

export function graph(steps, onSelect) {
  const frame = h("div.picture");
  const nodes = () => frame.querySelectorAll(".node");
  let version = 0;
  let selected = null;

  function select(name) {
    selected = name === selected ? null : name;
    for (const node of nodes()) node.classList.toggle("selected", node.dataset.node === selected);
    onSelect(selected);
  }

  function choose(event) {
    const node = event.target.closest(".node");
    if (!node || (event.type === "keydown" && event.key !== "Enter" && event.key !== " ")) return;
    event.preventDefault();
    select(node.dataset.node);
  }

  function paint() {
    const states = new Map();
    for (const step of steps.byKey.values()) {
      if (step.type === "node") states.set(step.node, worst([states.get(step.node), steps.stateOf(step)]));
    }
    for (const node of nodes()) {
      const state = states.get(node.dataset.node);
      node.dataset.state = state ?? "unvisited";
      node.ariaLabel = `${node.dataset.node}: ${state ?? "not reached"}`;
      node.querySelector(":scope > .state > text").textContent = MARKS[state] ?? "";
    }
  }

  function place(svg) {
    fill(frame, svg);
    svg.role = "group";
    for (const node of nodes()) {
      node.tabIndex = 0;
      const corner = `translate(${node.firstElementChild.getAttribute("width") - 3} 3)`;
      node.append(shape("g", { class: "state", transform: corner }, shape("circle", { r: 8 }), shape("text", { y: 4 })));
    }
    paint();
  }

  function show(run) {
    if (version !== steps.versions) {
      version = steps.versions;
      picture(`/runs/${run.run}/graph`).then(place, () => fill(frame, h("p.faint", null, "The recorded workflow cannot be drawn.")));
    }
    paint();
  }

  frame.addEventListener("click", choose);
  frame.addEventListener("keydown", choose);
  const resize = (event) => {
    event.target.textContent = element.classList.toggle("large") ? "Shrink" : "Enlarge";
    element.scrollIntoView({ block: "nearest" });
  };
  const head = h("header", null, h("h2", null, "Graph"), button("Enlarge", resize, "small"));
  const element = h("section.card", { "aria-label": "Graph" }, head, frame);
  return { element, show, select };
}
