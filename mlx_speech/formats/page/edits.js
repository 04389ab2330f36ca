// The changes that can be made to a document. Each gives a new version and leaves the old alone.
import { isItalic, runsOf } from "./italics.js";
import { pastedOver } from "./pasting.js";
import { rules } from "./tokens.js";
import { wordsOf } from "./words.js";

/** @param {Position} position @returns {Extent} */
export function caretAt(position) {
  return { from: position, to: position };
}

/** @param {number} paragraph @param {Stretch} stretch @returns {Extent} */
export function extentIn(paragraph, { from, to }) {
  return { from: { paragraph, offset: from }, to: { paragraph, offset: to } };
}

/** @param {Position} a @param {Position} b */
export function comparePositions(a, b) {
  return a.paragraph - b.paragraph || a.offset - b.offset;
}

/** A blank line parts the paragraphs. @param {readonly Paragraph[]} paragraphs @param {Extent} extent */
export function textIn(paragraphs, { from, to }) {
  const texts = paragraphs.slice(from.paragraph, to.paragraph + 1).map((each) => each.text);
  texts[texts.length - 1] = texts[texts.length - 1].slice(0, to.offset);
  texts[0] = texts[0].slice(from.offset);
  return texts.join("\n\n");
}

/**
 * Typing, deleting, splitting and joining are all this.
 * @param {Source} source @param {readonly Paragraph[]} paragraphs @param {Extent} extent
 * @param {string[]} lines a new paragraph begins with each after the first
 * @returns {Version}
 */
export function replaced(source, paragraphs, { from, to }, lines) {
  const [opening, closing] = [paragraphs[from.paragraph], paragraphs[to.paragraph]];
  let [head, tail] = [opening.text.slice(0, from.offset), closing.text.slice(to.offset)];
  if (lines.length > 1 && !lines[0]) head = head.trimEnd();
  if (lines.length > 1 && !lines.at(-1)) tail = tail.trimStart();
  const texts = [head + lines[0], ...lines.slice(1)];
  const last = texts.length - 1;
  const offset = texts[last].length;
  texts[last] += tail;

  const shift = texts[last].length - closing.text.length;
  const left = opening.marks.filter((mark) => mark.to <= from.offset);
  const right = closing.marks
    .filter((mark) => mark.from >= to.offset)
    .map((mark) => ({ from: mark.from + shift, to: mark.to + shift, origin: mark.origin }));
  const least = (left.at(-1)?.origin ?? opening.first - 1) + 1;
  const most = right[0]?.origin ?? closing.stop;
  const isPasted = last && lines.some((line) => line.trim());
  const cut = Math.max(least, Math.min(last && originAt(source, closing, to.offset), most));
  const free = { from: left.at(-1)?.to ?? 0, to: right[0]?.from ?? texts[last].length };
  const own = isPasted
    ? pastedOver(source, texts, free, least, most)
    : texts.map(() => ({ first: cut, marks: /** @type {Mark[]} */ ([]) }));
  const owners = paragraphs
    .slice(from.paragraph, to.paragraph + 1)
    .flatMap(({ first, speaker, swallowed }) => [{ first, speaker }, ...(swallowed ?? [])]);
  const [early, late] = [opening, closing].map((each) => each.times ?? {});
  const [opens, closes] = [head.trim() || !tail.trim() ? 0 : last, tail.trim() ? last : 0];
  const end = (tail.trim() || closing.text.trim() ? late : early).end;
  const isSet = opening.italics || closing.italics;
  const [before, after] = [opening, closing].map((each) => (isSet ? italicsOf(source, each) : []));
  // What is typed within italics, or at their end, is in italics.
  const typedTo = last ? texts[0].length : offset;
  const slantedLeft = before
    .filter((each) => each.from < from.offset + Number(comparePositions(from, to) < 0))
    .map((each) => ({ from: each.from, to: each.to < from.offset ? each.to : typedTo }));
  const slantedRight = after
    .filter((each) => each.to > to.offset)
    .map((each) => ({ from: Math.max(each.from, to.offset) + shift, to: each.to + shift }));
  const made = texts.map((text, n) => {
    const [first, stop] = [n ? own[n].first : opening.first, own[n + 1]?.first ?? closing.stop];
    const owner =
      n &&
      stop > first &&
      owners.findLast((each) => (isPasted ? each.first <= first : each.first === first));
    // What is left of the last paragraph stays its speaker's, unless it joins words of the first.
    const { speaker } = owner || (n === last && tail && (last || !offset) ? closing : opening);
    const marks = [...(n ? [] : left), ...own[n].marks, ...(n === last ? right : [])];
    const times = Object.entries({ start: n === opens && early.start, end: n === closes && end });
    const set = times.filter(([, time]) => typeof time === "number");
    return {
      times: set.length ? Object.fromEntries(set) : undefined,
      italics: isSet && [...(n ? [] : slantedLeft), ...(n === last ? slantedRight : [])],
      speaker,
      text,
      marks,
      first,
      stop,
      swallowed: owners.filter((each) => each.first > first && each.first < stop),
    };
  });
  return {
    paragraphs: [
      ...paragraphs.slice(0, from.paragraph),
      ...made,
      ...paragraphs.slice(to.paragraph + 1),
    ],
    selection: caretAt({ paragraph: from.paragraph + last, offset }),
  };
}

/** The first original that belongs after a place. @param {Source} source @param {Paragraph} paragraph @param {number} offset */
function originAt(source, paragraph, offset) {
  const word = wordsOf(source, paragraph).find((each) => each.to > offset);
  return word ? (word.from < offset ? word.stop : word.first) : paragraph.stop;
}

/** With the one before it. @param {Source} source @param {readonly Paragraph[]} paragraphs @param {number} index */
export function joined(source, paragraphs, index) {
  const [before, after] = [paragraphs[index - 1].text, paragraphs[index].text];
  const seam = before.slice(-1) + after.slice(0, 1);
  const space = seam.trim().length === 2 && !rules.unspaced.test(seam) ? " " : "";
  const from = { paragraph: index - 1, offset: before.length };
  return replaced(source, paragraphs, { from, to: { paragraph: index, offset: 0 } }, [space]);
}

/**
 * @param {readonly Paragraph[]} paragraphs @param {string} speaker
 * @param {(paragraph: Paragraph, index: number) => boolean} chosen
 */
export function givenTo(paragraphs, speaker, chosen) {
  return paragraphs.map((each, index) =>
    chosen(each, index) && each.speaker !== speaker ? { ...each, speaker } : each,
  );
}

/** @param {Source} source @param {Paragraph} paragraph */
export function italicsOf(source, paragraph) {
  return runsOf(wordsOf(source, paragraph), (word) => isItalic(source, paragraph, word));
}

/**
 * The selected words go into italics, or out if all are in. A caret stands for its whole cue.
 * @param {Source} source @param {readonly Paragraph[]} paragraphs @param {Extent} extent
 */
export function withItalics(source, paragraphs, { from, to }) {
  const chosen = paragraphs.map((each, paragraph) =>
    wordsOf(source, each).filter((word) =>
      comparePositions(from, to)
        ? comparePositions(from, { paragraph, offset: word.to }) < 0 &&
          comparePositions({ paragraph, offset: word.from }, to) < 0
        : paragraph === from.paragraph,
    ),
  );
  const on = chosen.some((words, n) => words.some((w) => !isItalic(source, paragraphs[n], w)));
  return paragraphs.map((each, n) => {
    /** @param {Word} word */
    const test = (word) => (chosen[n].includes(word) ? on : isItalic(source, each, word));
    return chosen[n].length ? { ...each, italics: runsOf(wordsOf(source, each), test) } : each;
  });
}

/**
 * The selected words as paragraphs of their own, from `first` to `last`.
 * @param {Source} source @param {readonly Paragraph[]} paragraphs @param {Extent} extent
 */
export function setApart(source, paragraphs, { from, to }) {
  let [all, first, last] = [paragraphs, from.paragraph, to.paragraph];
  /** @param {number} paragraph @param {Word} word */
  const splitBefore = (paragraph, word) => {
    all = replaced(source, all, caretAt({ paragraph, offset: word.from }), ["", ""]).paragraphs;
  };
  const next = wordsOf(source, all[last]).findIndex((word) => word.from >= to.offset);
  if (next > 0) splitBefore(last, wordsOf(source, all[last])[next]);
  else if (!next && last > first) last--;
  const own = wordsOf(source, all[first]).findIndex((word) => word.to > from.offset);
  if (own > 0) {
    splitBefore(first, wordsOf(source, all[first])[own]);
    [first, last] = [first + 1, last + 1];
  } else if (own < 0 && first < last) first++;
  return { paragraphs: all, first, last };
}
