import { saveToken, token } from "../api.js";
import { h } from "../dom.js";
import { labelled } from "../fields.js";
import { callout, form, message, submit } from "../components.js";

export function lockedPage(onUnlock) {
  const control = h("input", { type: "password", required: true, autocomplete: "off" });
  const send = () => {
    saveToken(control.value);
    onUnlock();
  };
  return form(
    { class: "card locked" },
    send,
    h("h1", null, "This page needs its token"),
    h("p.faint", null, message("Open the link that `runner ui` printed when it started, or paste it here.")),
    token() && callout("paused", "The last token was rejected. The server creates a new one each time it starts."),
    labelled("Link or token", control),
    h("div.actions", null, submit("Open")),
  );
}
