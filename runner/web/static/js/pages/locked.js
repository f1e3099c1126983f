import { keepToken, token } from "../api.js";
import { h } from "../dom.js";
import { labelled } from "../fields.js";
import { callout, form, message, submit } from "../parts.js";

export function lockedPage(goOn) {
  const control = h("input", { type: "password", required: true, autocomplete: "off" });
  const send = () => {
    keepToken(control.value);
    goOn();
  };
  return form(
    { class: "card locked" },
    send,
    h("h1", null, "This page needs its token"),
    h("p.faint", null, message("Open the link that `runner ui` printed when it started, or paste it here.")),
    token() && callout("paused", "The last token was refused. Each start of the server makes a new one."),
    labelled("Link or token", control),
    h("div.actions", null, submit("Open")),
  );
}
