import { h } from "./dom.js";
import { labelled } from "./fields.js";

const KINDS = { usd: "Dollars", tokens: "Tokens", model_calls: "Model calls", tool_calls: "Tool calls", time: "Time" };

export function budgetFields(keys = Object.keys(KINDS), required = false) {
  const controls = keys.map((key) => [key, h("input", { placeholder: key === "time" ? "such as 5m" : null, required, autocomplete: "off" })]);
  const inputs = controls.map(([key, control]) => labelled(KINDS[key], control));
  const set = () => controls.map(([key, control]) => [key, control.value.trim()]).filter(([, text]) => text);
  return {
    element: h("fieldset", null, h("legend", null, "Budget for the whole run"), h("div.fields.across", null, inputs)),
    read: () => Object.fromEntries(set().map(([key, text]) => [key, Number.isFinite(Number(text)) ? Number(text) : text])),
  };
}
