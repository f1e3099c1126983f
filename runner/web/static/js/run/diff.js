// The difference between two texts, word by word: based on their longest common subsequence.

const MAX_CELLS = 4_000_000;

const words = (text) => text.match(/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{N}\p{M}]+|\s+|./gsu) ?? [];
const lines = (text) => text.match(/[^\n]*\n|[^\n]+/g) ?? [];

function align(old, now) {
  const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = now.length - 1; j >= 0; j--) {
      common[i][j] = old[i] === now[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const parts = [{ kept: "", removed: "", added: "" }];
  for (let i = 0, j = 0; i < old.length || j < now.length; ) {
    const part = parts.at(-1);
    if (old[i] === now[j]) {
      if (part.removed || part.added) parts.push({ kept: "", removed: "", added: "" });
      parts.at(-1).kept += old[i++];
      j++;
    } else if (j === now.length || (i < old.length && common[i + 1][j] >= common[i][j + 1])) part.removed += old[i++];
    else part.added += now[j++];
  }
  return parts;
}

/** Merges changes that are separated only by a space, which are easier to read as one. */
function mergeAdjacent(parts) {
  const found = [];
  for (const part of parts) {
    const before = found.at(-1);
    if (before && part.kept === " " && (part.removed || part.added)) {
      before.removed += ` ${part.removed}`;
      before.added += ` ${part.added}`;
    } else found.push(part);
  }
  return found;
}

/** Returns parts in order, each with text that is `kept`, then `removed` and `added`. Long texts are compared by line. */
export function diff(before, after) {
  for (const split of [words, lines]) {
    const [old, now] = [split(before), split(after)];
    if (old.length * now.length <= MAX_CELLS) return mergeAdjacent(align(old, now));
  }
  return [{ kept: "", removed: before, added: after }];
}
