// A paragraph's words. Untouched ones keep their times, and new ones take those that are left.
import { rounded, rules, shares, tokensOf } from "./tokens.js";

/** @type {WeakMap<Paragraph, Word[]>} */
const derivedWords = new WeakMap();

/** @param {Source} source @param {Paragraph} paragraph */
export function wordsOf(source, paragraph) {
  const words = derivedWords.get(paragraph) ?? derive(source, paragraph);
  derivedWords.set(paragraph, words);
  return words;
}

/** @param {Source} source @param {Paragraph} paragraph @returns {Word[]} */
function derive(source, paragraph) {
  /** @type {Word[]} */
  const words = [];
  let [done, first] = [0, paragraph.first];
  /** @param {number} to @param {number} stop */
  const addTyped = (to, stop) => {
    for (const word of typedWords(source, paragraph, { from: done, to }, first, stop))
      words.push(word);
  };
  for (const [index, { from, to, origin }] of paragraph.marks.entries()) {
    if (!standsAlone(source, paragraph, index)) continue;
    if (paragraph.text.slice(done, from).trim()) addTyped(from, origin);
    const original = source.originals[origin];
    const { start, end, segment } = original;
    words.push({ from, to, start, end, first: origin, stop: origin + 1, segment, original });
    [done, first] = [to, origin + 1];
  }
  addTyped(paragraph.text.length, paragraph.stop);
  return words;
}

/**
 * A word with letters typed against it is another word, for as long as they stand there.
 * @param {Source} source @param {Paragraph} paragraph @param {number} index
 */
function standsAlone({ originals }, { text, marks }, index) {
  /** @param {number} offset @param {Mark | undefined} left @param {Mark | undefined} right */
  const parts = (offset, left, right) => {
    const seam = text.slice(Math.max(0, offset - 1), offset + 1);
    if (seam.trim().length < 2 || rules.unspaced.test(seam)) return true;
    return left && right && left.to === right.from && !originals[right.origin].lead;
  };
  const mark = marks[index];
  return parts(mark.from, marks[index - 1], mark) && parts(mark.to, mark, marks[index + 1]);
}

/**
 * @param {Source} source @param {Paragraph} paragraph @param {Stretch} stretch
 * @param {number} first @param {number} stop the originals that stood there
 * @returns {Word[]}
 */
function typedWords(source, paragraph, { from, to }, first, stop) {
  const tokens = tokensOf(paragraph.text.slice(from, to), from);
  const texts = tokens.map((token) => paragraph.text.slice(token.from, token.to));
  /** Whether words put in there open what follows. @param {number} at @param {number} index */
  const leads = (at, index) => {
    const before = paragraph.text.slice(Math.max(0, tokens[index].from - 40), tokens[index].from);
    return at < paragraph.stop && (at === paragraph.first || rules.sentenceEnd.test(before));
  };
  /** @type {Map<number, number>} */
  const homes = new Map();
  const found = shares(texts, source.originals.slice(first, stop), (at, index, seconds) => {
    const forwards = leads(first + at, index);
    homes.set(at, forwards ? first + at : Math.max(0, first + at - 1));
    return pauseAt(source, first + at, seconds, forwards);
  });
  return found.map((share, n) => {
    const home = share.stop > share.first ? first + share.first : (homes.get(share.first) ?? 0);
    const segment = source.originals[home]?.segment ?? -1;
    return {
      ...tokens[n],
      ...share,
      first: first + share.first,
      stop: first + share.stop,
      segment,
    };
  });
}

/**
 * Up to half of the pause before an original, since both its neighbours may want some.
 * @param {Source} source @param {number} at @param {number} seconds @param {boolean} forwards
 * @returns {Span}
 */
function pauseAt({ originals, transcript }, at, seconds, forwards) {
  const [before, after] = [originals[at - 1], originals[at]];
  let [low, high] = [before?.end ?? 0, after?.start ?? Number.POSITIVE_INFINITY];
  if (before?.segment !== after?.segment) {
    low = Math.max(low, transcript.segments[before?.segment]?.end ?? 0);
    high = Math.min(high, transcript.segments[after?.segment]?.start ?? high);
  }
  if (low > high) {
    // They speak at once, or a subtitle outlasts its words.
    const inOne = before.segment === after.segment;
    const time = forwards || (inOne && after.start < before.end) ? after.start : before.end;
    return { start: time, end: time };
  }
  const length = Math.min(seconds, (high - low) / 2);
  return forwards
    ? { start: rounded(high - length), end: high }
    : { start: low, end: rounded(low + length) };
}
