// Paragraphs that come back from elsewhere, as after a spelling check, find their old words again.
import { commonWords, spelling, tokensOf } from "./tokens.js";

/**
 * For each text, its first original, and those that stand in it unchanged.
 * @param {Source} source @param {string[]} texts
 * @param {Stretch} free from an offset in the first text to one in the last
 * @param {number} least @param {number} most the originals that have no place
 */
export function pastedOver({ originals }, texts, free, least, most) {
  const tokens = texts.flatMap((text, line) => {
    const from = line ? 0 : free.from;
    const own = tokensOf(text.slice(from, line === texts.length - 1 ? free.to : undefined), from);
    return own.map((token) => ({ ...token, line, text: text.slice(token.from, token.to) }));
  });
  const old = originals.slice(least, most);
  const [ours, theirs] = [tokens, old].map((words) => words.map((word) => spelling(word.text)));
  const found = texts.map(() => ({ first: least, marks: /** @type {Mark[]} */ ([]) }));
  let [index, origin, line] = [0, 0, 1];
  for (const [next, match] of [...commonWords(ours, theirs), [tokens.length, old.length]]) {
    // Between two matches, the old words are shared out as the new ones are.
    for (let at = index; line <= (tokens[next]?.line ?? texts.length - 1); line++) {
      while (at < next && tokens[at].line < line) at++;
      const share = next > index ? (at - index) / (next - index) : 1;
      found[line].first = least + origin + Math.round((match - origin) * share);
    }
    if (next < tokens.length && tokens[next].text === old[match].text) {
      const { from, to } = tokens[next];
      found[tokens[next].line].marks.push({ from, to, origin: least + match });
    }
    [index, origin] = [next + 1, match + 1];
  }
  return found;
}
