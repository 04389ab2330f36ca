// A transcript's JSON as paragraphs of text, and the timed words that they began with.
import { italicWords } from "./italics.js";
import { rules, shares, spread, tokensOf } from "./tokens.js";

/** Throws on what is no transcript. @param {string} json @returns {Source} */
export function readSource(json) {
  /** @type {TranscriptRecord} */
  const transcript = JSON.parse(json);
  if (!Array.isArray(transcript?.segments) || !transcript.segments.every(isSegment)) {
    throw new TypeError("It has no segments with a start, an end and a text.");
  }
  /** @type {Original[]} */
  const originals = [];
  /** @type {{speaker: string, text: string, marks: Mark[], first: number, stop: number}[]} */
  const paragraphs = [];
  const [firsts, opens] = [[0], paragraphRule()];
  let trailing = "";
  for (const [index, segment] of transcript.segments.entries()) {
    const words = originalsOf(segment, index);
    if (words.length && opens(segment, segment.paragraph)) {
      const first = originals.length;
      paragraphs.push({ speaker: segment.speaker ?? "", text: "", marks: [], first, stop: first });
    }
    const paragraph = paragraphs[paragraphs.length - 1];
    if (words.length) words[0].lead = trailing + words[0].lead;
    for (const word of words) {
      paragraph.text += paragraph.text && word.lead;
      const from = paragraph.text.length;
      paragraph.text += word.text;
      paragraph.marks.push({ from, to: paragraph.text.length, origin: originals.length });
      paragraph.stop = originals.push(word);
    }
    trailing = segment.text.slice(segment.text.trimEnd().length).replace(/[^\n]/g, "");
    firsts.push(originals.length);
  }
  if (!paragraphs.length) paragraphs.push({ speaker: "", text: "", marks: [], first: 0, stop: 0 });
  return { transcript, originals, firsts, paragraphs };
}

/**
 * Tells of each segment in turn whether it opens a paragraph, as prose.py does. A cue always does.
 * @returns {(segment: SegmentRecord, decided?: boolean, actual?: boolean) => boolean}
 */
export function paragraphRule() {
  /** @type {SegmentRecord | undefined} */
  let before;
  let length = 0;
  return (segment, decided, actual) => {
    let opens = true;
    if (before && !segment.cue && !before.cue && segment.speaker === before.speaker) {
      const tier = rules.sentenceEnd.test(before.text.slice(-40)) ? 0 : 1;
      opens =
        decided ??
        (segment.start - before.end >= rules.pauses[tier] || length > rules.lengths[tier]);
    }
    length = ((actual ?? opens) ? 0 : length) + [...segment.text].length;
    before = segment;
    return opens;
  };
}

/** @param {Span} span */
function isTimed(span) {
  return Number.isFinite(span?.start) && Number.isFinite(span.end) && span.end >= span.start;
}

/** @param {SegmentRecord} segment */
function isSegment(segment) {
  const texts = [segment?.text, segment?.speaker ?? ""];
  return isTimed(segment) && texts.every((each) => typeof each === "string");
}

/** @param {SegmentRecord} segment @param {number} index @returns {Original[]} */
function originalsOf(segment, index) {
  const records = (segment.words ?? []).filter((word) => isTimed(word) && word.word.trim());
  const old = records.map((record) => ({ ...record, text: record.word.trim() }));
  const exact = placesOf(old, segment.text);
  const places = exact ?? tokensOf(segment.text);
  const texts = places.map(({ from, to }) => segment.text.slice(from, to));
  /** @param {number} at */
  const room = (at) => ({
    start: old[at - 1]?.end ?? old[0].start,
    end: old[at - 1]?.end ?? old[0].start,
  });
  const spans = exact ? old : old.length ? shares(texts, old, room) : spread(texts, segment);
  const italic = italicWords(segment, texts);
  return texts.map((text, n) => ({
    italic: italic.has(n),
    text,
    lead: segment.text.slice(places[n - 1]?.to ?? 0, places[n].from),
    start: spans[n].start,
    end: spans[n].end,
    segment: index,
    record: exact ? records[n] : undefined,
  }));
}

/** Null unless the words spell the text. @param {{text: string}[]} words @param {string} text */
function placesOf(words, text) {
  /** @type {Stretch[]} */
  const places = [];
  let done = 0;
  for (const word of words) {
    const from = text.indexOf(word.text, done);
    if (from < 0 || text.slice(done, from).trim()) return null;
    done = from + word.text.length;
    places.push({ from, to: done });
  }
  return text.slice(done).trim() ? null : places;
}
