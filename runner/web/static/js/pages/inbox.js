import { get } from "../api.js";
import { approvalList } from "../approval.js";
import { h, redraw } from "../dom.js";
import { button, empty } from "../parts.js";
import { ago, number } from "../words.js";

const PAGE = 20;

function origin(item) {
  const link = h("a", { href: `#/runs/${item.run}` }, item.run);
  const age = h("span");
  const named = (run) => {
    link.textContent = run.workflow;
    age.textContent = `started ${ago(run.started)} · `;
  };
  get(`/runs/${item.run}`).then(named, () => {}); // the id will do
  return [link, " · ", age];
}

export function inboxPage(signal) {
  const list = approvalList(origin);
  const rest = h("div.actions");
  let items = [];
  let most = PAGE;
  const show = (more = 0) => {
    most += more;
    list.show(items.slice(0, most));
    redraw(rest, [items.length, most], () =>
      items.length
        ? items.length > most && button(`Show more (${number(items.length - most)} left)`, () => show(PAGE))
        : empty("Nothing waits for you", "Tool calls to approve, questions and writes in doubt show up here."),
    );
  };
  const onPending = (event) => {
    items = event.detail;
    show();
  };
  addEventListener("pending", onPending, { signal });
  return h("div.narrow", null, h("div.title", null, h("h1", null, "Inbox"), h("span.faint", null, "Oldest first")), list.element, rest);
}
