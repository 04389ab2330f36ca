// Which words of a cue are in italics. The reader in Python puts `slanted` into the cue's own tags.
import { commonWords, spelling, tokensOf } from "./tokens.js";

/** @param {SegmentRecord} segment @param {string[]} texts its words */
export function italicWords({ style }, texts) {
  const markup = style?.slanted ?? style?.markup ?? "";
  const usual = !style?.slanted && Boolean(style?.emphasis?.includes("i"));
  if (!usual && !/[<{\\]i/i.test(markup)) return new Set();
  let [plain, on] = ["", usual];
  /** @type {boolean[]} */
  const states = [];
  for (const [n, part] of markup.split(/(<[^<>]*>|\{[^{}]*\})/).entries()) {
    if (n % 2 === 0) {
      plain += part.replace(/\\[Nnh]/g, " ").replace(/&#?\w+;/g, "&");
      while (states.length < plain.length) states.push(on);
    }
    for (const [tag] of n % 2 ? part.matchAll(/^[<{]\/?i\b|\\i[01]?(?=[\\}])|\\r(?!nd)/gi) : []) {
      on = /^\\[ir]$/.test(tag) ? usual : !/[/0]/.test(tag);
    }
    if (/^<br/i.test(part)) plain += " ";
  }
  const tokens = tokensOf(plain);
  const theirs = tokens.map(({ from, to }) => spelling(plain.slice(from, to)));
  const pairs = commonWords(texts.map(spelling), theirs);
  const known = new Map(
    pairs.map(([ours, n]) => [ours, states[(tokens[n].from + tokens[n].to) >> 1]]),
  );
  let last = states[0];
  const found = texts.map((_, n) => {
    last = known.get(n) ?? last;
    return last ? n : -1;
  });
  return new Set(found);
}

/** A typed word is like the one that it replaces or follows. @param {Source} source @param {Paragraph} paragraph @param {Word} word */
export function isItalic({ originals }, paragraph, word) {
  if (paragraph.italics) {
    return paragraph.italics.some(({ from, to }) => from <= word.from && word.from < to);
  }
  const like = word.stop > word.first ? word.first : Math.max(paragraph.first, word.first - 1);
  return like < paragraph.stop && Boolean(originals[like].italic);
}

/** The runs of words that pass. @param {Word[]} words @param {(word: Word) => boolean} test */
export function runsOf(words, test) {
  /** @type {Stretch[]} */
  const runs = [];
  for (const [n, word] of words.entries()) {
    if (!test(word)) continue;
    if (n && runs.at(-1)?.to === words[n - 1].to) runs[runs.length - 1].to = word.to;
    else runs.push({ from: word.from, to: word.to });
  }
  return runs;
}

/** As WebVTT. @param {string} text @param {Stretch[]} runs */
export function slantedText(text, runs) {
  const edges = [0, ...runs.flatMap(({ from, to }) => [from, to]), text.length];
  const parts = edges.slice(1).map((edge, n) => {
    const part = text.slice(edges[n], edge).replaceAll("&", "&amp;").replaceAll("<", "&lt;");
    return n % 2 ? `<i>${part}</i>` : part;
  });
  return parts.join("").trim();
}
