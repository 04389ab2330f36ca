// The document as a transcript again. A segment that nobody touched comes back as it was.
import { isItalic, runsOf, slantedText } from "./italics.js";
import { paragraphRule } from "./source.js";
import { carried, fitted } from "./timing.js";
import { commonWords, rounded, spelling } from "./tokens.js";
import { wordsOf } from "./words.js";

const TIMELESS_CUE_SECONDS = 1;
const LONGEST_CORRECTION = 4;

/** @typedef {{record: SegmentRecord, origins: number[], changed: boolean}} Written */

/** @type {WeakMap<Paragraph, Written[]>} */
const writtenSegments = new WeakMap();

/** @param {Source} source @param {readonly Paragraph[]} paragraphs @returns {TranscriptRecord} */
export function transcriptOf(source, paragraphs) {
  const given = source.transcript.segments;
  /** @type {SegmentRecord[]} */
  const records = [];
  const opens = paragraphRule();
  let reached = 0;
  /** Such as a subtitle's drawings. @param {number} stop */
  const keepWordless = (stop) => {
    for (; reached < stop; reached++) {
      if (source.firsts[reached] === source.firsts[reached + 1]) records.push(given[reached]);
    }
  };
  /** @type {Written | undefined} */
  let last;
  const spans = spansOf(source, paragraphs);
  for (const [n, paragraph] of paragraphs.entries()) {
    for (const [index, written] of writtenOf(source, paragraph).entries()) {
      let { record } = written;
      if (last?.changed && written.changed) record = following(record, last, written);
      const moves = Boolean(paragraph.times) || paragraph.first === paragraph.stop;
      if (record.cue || !source.originals.length)
        record = within(record, spans[n] ?? record, moves);
      keepWordless(written.origins[0]);
      if (opens(record, record.paragraph, !index) === Boolean(index))
        record = { ...record, paragraph: !index };
      records.push(record);
      last = { ...written, record };
    }
  }
  keepWordless(given.length);
  if (records.length === given.length && records.every((each, n) => each === given[n])) {
    return source.transcript;
  }
  const segments = records.map((each, id) => ({ ...each, id }));
  return {
    ...source.transcript,
    text: segments.reduce((all, each) => all + each.text, "").trim(),
    segments,
  };
}

/** Each one's times as a cue. @param {Source} source @param {readonly Paragraph[]} paragraphs */
export function spansOf(source, paragraphs) {
  const natural = paragraphs.map((each) => naturalSpan(source, each));
  return fitted(paragraphs, natural, source.transcript.duration ?? 0);
}

/** @param {Source} source @param {Paragraph} paragraph @returns {Room | undefined} */
export function naturalSpan(source, paragraph) {
  const record = writtenOf(source, paragraph)[0]?.record;
  return record && { start: record.start, end: record.end, lastWord: record.words?.at(-1)?.start };
}

/** @param {Source} source @param {Paragraph} paragraph */
function writtenOf(source, paragraph) {
  const own = writtenSegments.get(paragraph) ?? segmentsOf(source, paragraph);
  writtenSegments.set(paragraph, own);
  return own;
}

/** @param {SegmentRecord} record @param {Span} span @param {boolean} moves whether its words go along */
function within(record, { start, end }, moves) {
  if (record.start === start && record.end === end) return record;
  if (!moves) return { ...record, start, end };
  const words = record.words?.map((word) => ({
    ...word,
    start: carried(word.start, record, { start, end }),
    end: carried(word.end, record, { start, end }),
  }));
  return { ...record, start, end, words, timed_tokens: undefined };
}

/** @param {readonly Paragraph[]} paragraphs */
export function plainText(paragraphs) {
  return paragraphs
    .filter((each) => each.text.trim())
    .map(({ speaker, text }) => `${speaker && `${speaker}: `}${text.trim()}\n`)
    .join("\n");
}

/** The second part of a segment that was split. @param {SegmentRecord} record @param {Written} last @param {Written} written */
function following(record, last, written) {
  if (last.origins.at(-1) !== written.origins[0]) return record;
  // New paragraphs in one pause all begin where it does.
  const earliest = Math.max(last.record.start, last.record.words?.at(-1)?.start ?? 0);
  /** @template {Span} T @param {T} span */
  const later = (span) => ({
    ...span,
    start: Math.max(span.start, earliest),
    end: Math.max(span.end, earliest),
  });
  const style = record.style && { ...record.style, label: "", joined: false };
  return { ...later(record), style, words: record.words?.map(later) };
}

/** @param {Source} source @param {Paragraph} paragraph @returns {Written[]} */
function segmentsOf(source, paragraph) {
  const words = wordsOf(source, paragraph);
  /** @type {number[]} */
  const starts = [];
  // Subtitles that were joined become one.
  const isCue = source.transcript.segments[words[0]?.segment]?.cue;
  for (const [n, word] of words.entries()) {
    if (!n || (word.segment !== words[n - 1].segment && !isCue)) starts.push(n);
  }
  return starts.map((first, n) => {
    const own = words.slice(first, starts[n + 1]);
    const leads = own.map((word, m) => {
      const before = words[first + m - 1];
      if (before) return paragraph.text.slice(before.to, word.from);
      return source.originals[word.first]?.lead ?? " ";
    });
    return segmentOf(source, paragraph, own, leads);
  });
}

/**
 * @param {Source} source @param {Paragraph} paragraph @param {Word[]} words
 * @param {string[]} leads the white space before each @returns {Written}
 */
function segmentOf(source, paragraph, words, leads) {
  const { transcript, firsts } = source;
  const origins = [...new Set(words.map((word) => word.segment))];
  const [first, last] = [words[0], words[words.length - 1]];
  const [old, oldLast] = [first, last].map((word) => transcript.segments[word.segment] ?? {});
  const speaker = paragraph.speaker || undefined;
  const untouched =
    !paragraph.italics &&
    origins.length === 1 &&
    words.length === firsts[first.segment + 1] - firsts[first.segment] &&
    words.every((word, n) => word.original?.lead === leads[n]);
  if (untouched) {
    const relabelled = () => ({
      ...old,
      speaker,
      words: old.words?.map((word) => ({ ...word, speaker })),
    });
    return {
      record: (old.speaker || undefined) === speaker ? old : relabelled(),
      origins,
      changed: false,
    };
  }
  const records = words.map(({ from, to, start, end, original }, n) => {
    const word = leads[n] + paragraph.text.slice(from, to);
    return { ...(original?.record ?? { probability: 1 }), word, start, end, speaker };
  });
  // A subtitle keeps its times whatever it now says. Other text keeps those of its own edges.
  const [opening, closing] = [firsts[first.segment], firsts[last.segment + 1]];
  const [from, to] = old.cue ? [paragraph.first, paragraph.stop] : [first.first, last.stop];
  let start = from <= opening && to > opening ? old.start : first.start;
  let end = to >= closing && from < closing ? oldLast.end : last.end;
  if (!old.cue) [start, end] = [Math.min(start, first.start), Math.max(end, last.end)];
  const olds = origins.map((index) => transcript.segments[index] ?? {});
  const isNew = paragraph.first === paragraph.stop;
  if (old.cue) {
    // ASS lists its lines in any order, and a cue without length never shows.
    start = Math.min(start, ...olds.slice(1).map((each) => each.start));
    end = Math.max(end, ...olds.slice(0, -1).map((each) => each.end));
    if (end <= start) end = rounded(start + TIMELESS_CUE_SECONDS);
  }
  const markup = isNew ? "" : olds.map((each) => each.style?.markup ?? "").join(" ");
  const text = records.map((each) => each.word).join("");
  const isSet = paragraph.italics || olds.some((each) => each.style?.slanted);
  const runs = isSet && runsOf(words, (word) => isItalic(source, paragraph, word));
  const slanted = runs ? slantedText(paragraph.text, runs) : undefined;
  const earlier = olds.flatMap((each) => each.corrections ?? []);
  const corrections = [...earlier, ...correctionsIn(source, paragraph, words)].filter((each) =>
    text.includes(each[1]),
  );
  const record = {
    ...old,
    start,
    end: Math.max(start, end),
    text,
    corrections: corrections.length ? corrections : undefined,
    words: old.words?.length ? records : undefined,
    speaker,
    style: old.style || slanted ? { format: "srt", ...old.style, markup, slanted } : undefined,
    tokens: [],
    token_logprobs: undefined,
    timed_tokens: undefined,
    alternatives: undefined,
  };
  return { record, origins, changed: true };
}

/**
 * Each short run of typed words, after what was heard there. Words that are unlike the new ones may
 * have been taken out on purpose, and are not kept.
 * @param {Source} source @param {Paragraph} paragraph @param {Word[]} words
 * @returns {[string, string][]}
 */
function correctionsIn({ originals }, { text }, words) {
  const starts = words.filter((word, n) => !word.original && (!n || words[n - 1].original));
  return starts.flatMap((first) => {
    const rest = words.slice(words.indexOf(first));
    const run = rest.slice(
      0,
      [...rest, { original: 1 }].findIndex((word) => word.original),
    );
    const last = run[run.length - 1];
    const old = originals.slice(first.first, last.stop).map((each) => each.lead + each.text);
    const [heard, typed] = [old.join("").trim(), text.slice(first.from, last.to)];
    const [a, b] = [heard, typed].map((each) => [...spelling(each)]);
    const bare = [heard, typed].map((each) => each.replace(/\p{P}+$/u, ""));
    if (run.length > LONGEST_CORRECTION || bare[0] === bare[1]) return [];
    const isLike = 2 * commonWords(a, b).length >= Math.max(a.length, b.length);
    return [[isLike ? heard : "", typed]];
  });
}
