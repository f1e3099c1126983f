import { get } from "../api.js";
import { approvalList } from "../approval.js";
import { h, redraw } from "../dom.js";
import { button, empty } from "../components.js";
import { ago, number } from "../format.js";

const PAGE = 20;

function origin(item) {
  const link = h("a", { href: `#/runs/${item.run}` }, item.run);
  const age = h("span");
  const showName = (run) => {
    link.textContent = run.workflow;
    age.textContent = `started ${ago(run.started)} · `;
  };
  get(`/runs/${item.run}`).then(showName, () => {}); // on an error, the link keeps showing the id
  return [link, " · ", age];
}

export function inboxPage(signal) {
  const list = approvalList(origin);
  const rest = h("div.actions");
  let items = [];
  let limit = PAGE;
  const show = (more = 0) => {
    limit += more;
    list.show(items.slice(0, limit));
    redraw(rest, [items.length, limit], () =>
      items.length
        ? items.length > limit && button(`Show more (${number(items.length - limit)} left)`, () => show(PAGE))
        : empty("Nothing is waiting for you", "Tool calls to approve, questions and writes in doubt show up here."),
    );
  };
  const onPending = (event) => {
    items = event.detail;
    show();
  };
  addEventListener("pending", onPending, { signal });
  return h("div.narrow", null, h("div.title", null, h("h1", null, "Inbox"), h("span.faint", null, "Oldest first")), list.element, rest);
}
