import { fill } from "./dom.js";
import { message } from "./components.js";

const errors = new Map();

function report(source, error) {
  if (error && error.status !== 401) errors.set(source, error.message);
  else errors.delete(source);
  const [first] = errors.values();
  const banner = document.getElementById("error-banner");
  banner.hidden = !first;
  fill(banner, first && message(first));
}

/**
 * Calls `refresh` until `signal` aborts: now, after each action, and after the milliseconds that it returns.
 * A slow response or a hidden tab makes the wait longer. Returns a function that ends the wait.
 */
export function poll(signal, refresh) {
  let wake = () => {};
  let due = false;
  const now = () => {
    due = true;
    wake();
  };
  addEventListener("action-sent", now, { signal });
  document.addEventListener("visibilitychange", now, { signal });
  signal.addEventListener("abort", now);
  (async () => {
    while (!signal.aborted) {
      const began = performance.now();
      let wait = 2000;
      due = false;
      try {
        wait = await refresh();
        report(refresh, null);
      } catch (error) {
        report(refresh, error);
      }
      wait = Math.max(wait, 3 * (performance.now() - began), document.hidden ? 15000 : 0);
      if (!due) await new Promise((resolve) => setTimeout((wake = resolve), wait));
    }
    report(refresh, null);
  })();
  return now;
}
