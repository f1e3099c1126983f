// Format text, numbers, costs and times for display.

import { asText } from "./json.js";

const escapeCharacter = (character) => {
  const code = character.codePointAt(0).toString(16);
  return code.length > 4 ? `\\u{${code}}` : `\\u${code.padStart(4, "0")}`;
};

/** Escapes control characters, and those that could reorder the text. */
export const printable = (text) =>
  text.replace(/[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g, escapeCharacter);

/** Escapes every invisible character, for text that a person is about to approve. */
export const escapeInvisible = (text) => text.replace(/(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu, escapeCharacter);

export const oneLine = (value) => printable((asText(value, 0) ?? "").slice(0, 300).replace(/\s+/g, " ").trim());

export const number = (value) => value.toLocaleString("en-US");

export function dollars(usd) {
  if (usd === null) return "unknown";
  return usd === 0 ? "$0" : `$${usd.toFixed(usd >= 1 ? 2 : usd >= 1e-4 ? 4 : 6)}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 90) return `${seconds.toFixed(1)}s`;
  return `${Math.floor(seconds / 60)}m${String(Math.floor(seconds % 60)).padStart(2, "0")}s`;
}

export const dateTime = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60000);
  if (minutes < 60) return minutes < 1 ? "just now" : `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
}
