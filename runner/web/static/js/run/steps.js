// A run's events as a tree of steps: nodes, rounds, items, model calls and tool calls.

/** `refine[2]/review@2` is a visit of the graph's node `refine/review`. */
const graphNode = (path) => path.replace(/\[\d+\]|@\d+|#[^/]*/g, "");

export class Steps {
  count = 0;
  isLive = false;
  start = null;
  end = null;
  /** How many times the workflow's files were recorded. */
  versions = 0;
  /** Seconds of work so far. The time between a stop and a resume is left out. */
  clock = 0;
  root = { children: [], depth: -1 };
  byKey = new Map([["", this.root]]);
  #lastTime = 0;
  #caught = new Set();
  /** The node steps that a resume starts again if it reaches them. */
  #toRestart = new Set();

  add(event) {
    const position = this.count++;
    const [topic, what] = event.event.split(".");
    this.#tick(event);
    if (topic === "run") return this.#onRun(event, what);
    if (event.path === undefined) return;
    const step = topic === "model" ? this.#modelCall(event, position) : "tool" in event ? this.#toolCall(event) : this.#stepAt(event.path);
    step.events.push(event);
    if (event.event === "node.started") step.kind = event.kind;
    if (event.event === "approval.decided") return;
    const states = { started: "running", called: "running", requested: "paused", failed: "failed", caught: step.state };
    step.state = event.status ?? (what in states ? states[what] : "ok");
    if (event.how === "in_doubt") step.state = "paused";
    if (what === "caught") this.#caught.add(step);
    if (topic === "node") this.#toRestart.delete(step);
    if (topic === "node" && ["paused", "limit"].includes(step.state)) this.#toRestart.add(step);
    for (let inner = step; inner; inner = inner.parent) inner.to = this.clock;
  }

  get now() {
    return this.clock + (this.isLive ? Math.max(0, (Date.now() - this.#lastTime) / 1000) : 0);
  }

  /** A round or an item takes its state from its children. In a run that has stopped, no step is running. */
  stateOf(step) {
    const state = step.state ?? combineStates(step.children.map((child) => this.stateOf(child)));
    return state === "running" && !this.isLive ? "stopped" : state;
  }

  *all(parent = this.root) {
    for (const child of parent.children) {
      yield child;
      yield* this.all(child);
    }
  }

  #tick(event) {
    if (event.event === "approval.decided") return;
    const time = Date.parse(event.time);
    if (event.event !== "run.started" && event.event !== "run.resumed") this.clock += Math.max(0, time - this.#lastTime) / 1000;
    this.#lastTime = time;
  }

  #onRun(event, what) {
    this.start ??= event;
    this.end = what === "finished" ? event : null;
    if (Object.keys(event.texts ?? {}).length) this.versions++;
    for (const step of this.byKey.values()) if (step.state === "running") step.state = "stopped";
    if (event.status === "failed") {
      for (const step of this.byKey.values()) if (step.type === "node" && step.state === "failed" && !this.#isSettled(step)) this.#toRestart.add(step);
    }
    // After an edit, such a node may no longer exist. `runner/report/unreached.py` has the same rule.
    if (what === "resumed" && Object.keys(event.texts ?? {}).length) for (const step of this.#toRestart) step.state = "skipped";
  }

  /** Whether a failure is part of an outcome that a resume may replay without reaching the node. */
  #isSettled(step) {
    for (let outer = step.parent; outer; outer = outer.parent) if (outer.type === "tool" || this.#caught.has(outer)) return true;
    return false;
  }

  #createStep(key, parent, fields) {
    const step = { key, parent, depth: parent.depth + 1, from: this.clock, to: this.clock, events: [], children: [], ...fields };
    parent.children.push(step);
    this.byKey.set(key, step);
    return step;
  }

  #stepAt(path) {
    if (this.byKey.has(path)) return this.byKey.get(path);
    const cut = Math.max(0, ...["[", "/", "#"].map((mark) => path.lastIndexOf(mark)));
    const parent = this.#stepAt(path.slice(0, cut));
    const last = path.slice(cut).replace(/^\//, "");
    const node = graphNode(path);
    if (last.startsWith("#")) return this.#createStep(path, parent, { type: "tool", label: last, node });
    if (!last.startsWith("[")) return this.#createStep(path, parent, { type: "node", label: last.replace("@", ", visit "), node });
    const type = parent.kind === "loop" ? "round" : "item";
    return this.#createStep(path, parent, { type, label: `${type} ${last.slice(1, -1)}`, node });
  }

  #toolCall(event) {
    return Object.assign(this.#stepAt(`${event.path}#${event.call}`), { label: event.tool });
  }

  /** Each attempt is a step. A reply that is reused, or a model that cannot be reached, has no `model.called`. */
  #modelCall(event, position) {
    const parent = this.#stepAt(event.path);
    const open = parent.children.at(-1);
    if (event.event !== "model.called" && open?.type === "model" && open.state === "running") return open;
    return this.#createStep(` ${position}`, parent, { type: "model", label: event.model, node: parent.node, position });
  }
}

export const combineStates = (states) =>
  ["running", "paused", "limit", "failed", "stopped", "ok", "skipped"].find((state) => states.includes(state));

export const last = (step, ...kinds) => step.events.findLast((event) => kinds.includes(event.event));
