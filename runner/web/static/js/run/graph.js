// The workflow's graph, coloured by the state of each node. Selecting a node filters the timeline to it.

import { getSvg } from "../api.js";
import { fill, h, svgElement } from "../dom.js";
import { button } from "../components.js";
import { combineStates } from "./steps.js";

const MARKS = { running: "●", ok: "✓", failed: "✕", paused: "?", limit: "!", stopped: "■", skipped: "–" };

export function graph(steps, onSelect) {
  const frame = h("div.diagram");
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
      if (step.type === "node") states.set(step.node, combineStates([states.get(step.node), steps.stateOf(step)]));
    }
    for (const node of nodes()) {
      const state = states.get(node.dataset.node);
      node.dataset.state = state ?? "unvisited";
      node.ariaLabel = `${node.dataset.node}: ${state ?? "not reached"}`;
      node.querySelector(":scope > .state > text").textContent = MARKS[state] ?? "";
    }
  }

  function mount(svg) {
    fill(frame, svg);
    svg.role = "group";
    for (const node of nodes()) {
      node.tabIndex = 0;
      const corner = `translate(${node.firstElementChild.getAttribute("width") - 3} 3)`;
      node.append(svgElement("g", { class: "state", transform: corner }, svgElement("circle", { r: 8 }), svgElement("text", { y: 4 })));
    }
    paint();
  }

  function show(run) {
    if (version !== steps.versions) {
      version = steps.versions;
      getSvg(`/runs/${run.run}/graph`).then(mount, () => fill(frame, h("p.faint", null, "The recorded workflow cannot be drawn.")));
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
