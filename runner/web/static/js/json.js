// JSON whose large integers stay exact: an order number that a person approves must not be rounded.

export function parse(text) {
  return JSON.parse(text, (key, value, context) => {
    const inexact = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source ?? "");
    if (value === Infinity || value === -Infinity) throw new SyntaxError("a number is too large");
    return inexact ? JSON.rawJSON(context.source) : value;
  });
}

export const isRecord = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);

export const asText = (value, indent = 2) => (typeof value === "string" ? value : JSON.stringify(value, null, indent));

export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
