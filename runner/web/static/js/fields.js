// Forms built from a JSON Schema. The server checks the values; this only reads what was typed.

import { h, newId } from "./dom.js";
import { asText, isRecord, parse, same } from "./json.js";

export function labelled(label, control, hint, about) {
  control.id = newId();
  const help = about && h("small", { id: newId() }, about);
  if (help) control.setAttribute("aria-describedby", help.id);
  const title = h("div.label", null, h("label", { for: control.id }, label), hint && h("span", null, hint));
  return h("div.field", null, title, control, help);
}

/** Returns the type that an optional value has when it is not null. */
const nonNullSchema = (schema) => (schema.anyOf?.length === 2 && schema.anyOf[1].type === "null" ? schema.anyOf[0] : schema);

function typeHint(type) {
  if (type.format === "file-path") return "path of a file in the served folder";
  const [low, high] = [type.minimum, type.maximum].map((bound) => bound != null && asText(bound));
  const range = low && high ? `, ${low} to ${high}` : low ? `, from ${low}` : high ? `, up to ${high}` : "";
  const names = { string: type.format ?? "text", array: "list, as JSON", object: "object, as JSON", boolean: "" };
  return type.enum ? "" : typeof type.type === "string" ? (names[type.type] ?? type.type) + range : "JSON or text";
}

function selectControl(options, initial, required) {
  const items = options.map((option, index) => h("option", { value: index, selected: same(option, initial) }, asText(option, 0)));
  const control = h("select", { required }, h("option", { value: "" }, required ? "Choose…" : "Not set"), items);
  return [control, () => (control.value ? options[control.value] : undefined)];
}

function textControl(name, type, initial, required) {
  const isText = type.type === "string";
  const isNumber = type.type === "integer" || type.type === "number";
  const isShort = isNumber || (isText && type.format);
  const needsJson = isNumber || type.type === "array" || type.type === "object";
  const control = isShort
    ? h("input", { required, autocomplete: "off" })
    : h("textarea", { required: required && initial !== "", rows: 2, class: isText ? null : "data" });
  control.value = initial == null ? "" : isText ? initial : JSON.stringify(initial, null, 2);
  const before = control.value;
  const read = () => {
    if (control.value === before) return initial; // the control would normalize its line endings
    if (isText) return control.value;
    if (!control.value.trim()) return undefined;
    try {
      return parse(control.value);
    } catch {
      if (!needsJson) return control.value;
      control.focus();
      const example = isNumber ? "a number" : `JSON, such as ${type.type === "array" ? '["a", "b"]' : '{"key": "value"}'}`;
      throw new Error(`\`${name}\` must be ${example}.`);
    }
  };
  return [control, read];
}

/** `read()` returns undefined if nothing is set, and throws if the text cannot be parsed. */
function field(name, schema, initial, required) {
  const type = nonNullSchema(schema);
  if (type === schema && type.properties && Object.keys(type.properties).length && required) {
    const inner = fields(type, initial);
    return { element: h("fieldset", null, h("legend", null, name), inner.element), read: inner.read };
  }
  const options = type.enum ?? (type.type === "boolean" ? [true, false] : null);
  const [control, read] = options ? selectControl(options, initial, required) : textControl(name, type, initial, required);
  const hint = [typeHint(type), !required && "optional"].filter(Boolean).join(" · ");
  const readOptional = () => (type !== schema && control.value === "" && initial !== undefined && initial !== "" ? null : read());
  return { element: labelled(name, control, hint, schema.description), read: readOptional };
}

/** Builds one control for each field of a record. Without `given`, they start with their defaults. */
export function fields(schema, given) {
  const parts = Object.entries(schema.properties ?? {}).map(([name, property]) => {
    const type = isRecord(property) ? property : {};
    const initial = given ? (Object.hasOwn(given, name) ? given[name] : undefined) : type.default;
    return [name, field(name, type, initial, Boolean(schema.required?.includes(name)))];
  });
  const read = () => {
    const values = { ...given, ...Object.fromEntries(parts.map(([name, part]) => [name, part.read()])) };
    return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined));
  };
  return { element: h("div.fields", null, parts.map(([, part]) => part.element)), read };
}

/** Builds the controls for one value of any type. */
export function valueField(label, schema, initial) {
  const hasFields = Object.keys(schema?.properties ?? {}).length > 0;
  return hasFields ? fields(schema, initial) : field(label, schema ?? {}, initial, true);
}
