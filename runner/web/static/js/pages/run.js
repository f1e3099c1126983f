import { get } from "../api.js";
import { approvalList } from "../approval.js";
import { fill, h } from "../dom.js";
import { empty, message } from "../components.js";
import { poll } from "../poll.js";
import { graph } from "../run/graph.js";
import { rounds } from "../run/rounds.js";
import { Steps } from "../run/steps.js";
import { summary } from "../run/summary.js";
import { timeline } from "../run/timeline.js";

const PAGE = 5000;

export function runPage(signal, id) {
  const steps = new Steps();
  const approvals = approvalList();
  const [top, loops, line] = [summary(steps), rounds(steps), timeline(steps, () => diagram.select(null))];
  const diagram = graph(steps, line.only);
  const page = h("div.stack");
  const mainColumn = h("div.stack", null, approvals.element, top.outcome, loops.element, line.element);
  const columns = h("div.columns", null, mainColumn, h("div.stack", null, diagram.element, top.inputs));

  poll(signal, async () => {
    let run;
    try {
      run = await get(`/runs/${id}`);
    } catch (error) {
      if (error.status !== 404) throw error;
      fill(page, empty("No such run", message(error.message)));
      return 5000;
    }
    id = run.run; // `last` must not turn into another run
    for (let more = true; more && !signal.aborted; ) {
      const events = await get(`/runs/${id}/events`, { skip: steps.count, limit: PAGE });
      events.forEach((event) => steps.add(event));
      more = events.length === PAGE;
    }
    steps.isLive = run.status === "running";
    if (!columns.parentNode) fill(page, top.head, columns);
    approvals.show(run.pending);
    for (const part of [top, diagram, loops, line]) part.show(run);
    return steps.isLive ? 400 : run.status === "done" ? 60000 : 1500;
  });
  return page;
}
