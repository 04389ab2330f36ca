// What a word is, and how new words share the time of old ones.

const SECONDS_A_WORD = 0.3;
const MOST_COMPARISONS = 250_000;
const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });

/** The Python side's rules of text, which the page is given. */
export const rules = {
  sentenceEnd: /$^/,
  unspaced: /$^/,
  pauses: [0, 0],
  lengths: [0, 0],
  lineWidth: 0,
  hurriedRate: 0,
};

/** @param {Rules} given */
export function setRules(given) {
  const sentenceEnd = new RegExp(`${given.sentenceEnd}\\s*$`);
  Object.assign(rules, given, { sentenceEnd, unspaced: new RegExp(given.unspaced) });
}

/** @param {string} text @returns {Stretch[]} */
export function tokensOf(text, offset = 0) {
  /** @type {Stretch[]} */
  const tokens = [];
  for (const { 0: run, index } of text.matchAll(/\S+/g)) {
    const cuts = rules.unspaced.test(run)
      ? [...segmenter.segment(run)].filter((part) => part.isWordLike).map((part) => part.index)
      : [];
    const edges = [0, ...cuts.slice(1), run.length].map((edge) => offset + index + edge);
    for (let n = 1; n < edges.length; n++) tokens.push({ from: edges[n - 1], to: edges[n] });
  }
  return tokens;
}

/** @param {number} time */
export function rounded(time) {
  return Math.round(time * 1000) / 1000;
}

/** A share of the span for each text, by its length. @param {string[]} texts @param {Span} span */
export function spread(texts, { start, end }) {
  const total = texts.reduce((sum, text) => sum + text.length, 0);
  let done = 0;
  const next = () => rounded(start + ((end - start) * done) / total);
  return texts.map((text) => {
    const from = next();
    done += text.length;
    return { start: from, end: next() };
  });
}

/**
 * Times for texts that stand where the old words stood. One that is spelled as before has its own.
 * @param {string[]} texts
 * @param {(Span & {text: string})[]} old
 * @param {(at: number, index: number, seconds: number) => Span} room for texts that replace nothing
 * @returns {Share[]}
 */
export function shares(texts, old, room) {
  /** @type {Share[][]} */
  const found = [];
  let [index, first] = [0, 0];
  const pairs = commonWords(
    texts.map(spelling),
    old.map((word) => spelling(word.text)),
  );
  for (const [ours, theirs] of [...pairs, [texts.length, old.length]]) {
    const run = texts.slice(index, ours);
    if (run.length && theirs > first) found.push(replacing(run, old, first, theirs));
    else if (run.length) {
      const spans = spread(run, room(first, index, SECONDS_A_WORD * run.length));
      found.push(spans.map((span) => ({ ...span, first: theirs, stop: theirs })));
    }
    if (ours < texts.length) found.push([shareOf(old, theirs)]);
    [index, first] = [ours + 1, theirs + 1];
  }
  return found.flat();
}

/** @param {Span[]} old @param {number} index @returns {Share} */
function shareOf(old, index) {
  return { start: old[index].start, end: old[index].end, first: index, stop: index + 1 };
}

/**
 * @param {string[]} texts @param {(Span & {text: string})[]} old
 * @param {number} first @param {number} stop @returns {Share[]}
 */
function replacing(texts, old, first, stop) {
  const count = texts.length;
  if (stop - first > 2 * count + 3) {
    // A correction beside a passage that was cut out must not take all of that passage's time.
    /** @param {number} at */
    const likeness = (at) => commonWords([...texts.join("")], [...old[at].text]).length;
    const at = likeness(stop - 1) > likeness(first) ? stop - count : first;
    return replacing(texts, old, at, at + count);
  }
  if (stop - first === count) return texts.map((_, n) => shareOf(old, first + n));
  const start = old[first].start;
  /** @param {number} n */
  const edge = (n) => first + Math.floor(((stop - first) * n) / count);
  const spans = spread(texts, { start, end: Math.max(start, old[stop - 1].end) });
  return spans.map((span, n) => ({
    ...span,
    first: edge(n),
    stop: Math.max(edge(n + 1), edge(n) + 1),
  }));
}

/** @param {string} word */
export function spelling(word) {
  return word.toLowerCase().replace(/[^\p{L}\p{M}\p{N}]/gu, "") || word;
}

/**
 * The indices of the words that both have, in order.
 * @param {string[]} a @param {string[]} b @returns {[number, number][]}
 */
export function commonWords(a, b) {
  if (a.length * b.length <= MOST_COMPARISONS) return longestCommon(a, b);
  // Too many to compare: go along while they agree, and pick up again at three words in a row.
  /** @param {string[]} words @param {number} at */
  const phrase = (words, at) => words.slice(at, at + 3).join(" ");
  /** @type {[number, number][]} */
  const pairs = [];
  for (let [i, j] = [0, 0]; i < a.length && j < b.length; ) {
    /** @type {Map<string, number>[]} */
    const [ours, theirs] = [new Map(), new Map()];
    for (let n = 0; a[i] !== b[j]; n++) {
      if (i + n >= a.length && j + n >= b.length) return pairs;
      const [left, right] = [phrase(a, i + n), phrase(b, j + n)];
      if (left && !ours.has(left)) ours.set(left, i + n);
      if (right && !theirs.has(right)) theirs.set(right, j + n);
      const shared = theirs.has(left) ? left : right;
      if (ours.has(shared) && theirs.has(shared))
        [i, j] = [ours.get(shared) ?? i, theirs.get(shared) ?? j];
    }
    pairs.push([i++, j++]);
  }
  return pairs;
}

/** @param {string[]} a @param {string[]} b */
function longestCommon(a, b) {
  /** @type {[number, number][]} */
  const pairs = [];
  const best = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      best[i][j] =
        a[i] === b[j] ? best[i + 1][j + 1] + 1 : Math.max(best[i + 1][j], best[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < a.length && j < b.length; ) {
    if (a[i] === b[j]) pairs.push([i++, j++]);
    else if (best[i + 1][j] >= best[i][j + 1]) i++;
    else j++;
  }
  return pairs;
}
