// The document that is being edited, with its history.
import { caretAt, comparePositions, replaced } from "./edits.js";
import { carried } from "./timing.js";
import { wordsOf } from "./words.js";
import { naturalSpan, spansOf } from "./written.js";

const MOST_STEPS = 2000;

export class Editor {
  /** @type {{before: Version, after: Version, kind: string}[]} */
  #done = [];
  /** @type {{before: Version, after: Version, kind: string}[]} */
  #undone = [];
  /** @type {((edited: boolean) => void)[]} */
  #listeners = [];
  /** @type {(Span | undefined)[] | undefined} */
  #spans;
  selection = caretAt({ paragraph: 0, offset: 0 });

  /** @param {Source} source @param {readonly Paragraph[]} paragraphs */
  constructor(source, paragraphs) {
    this.source = source;
    this.paragraphs = paragraphs;
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  /** Its argument is false where the document was opened. @param {(edited: boolean) => void} listener */
  listen(listener) {
    this.#listeners.push(listener);
  }

  /** @param {number} index */
  words(index) {
    return wordsOf(this.source, this.paragraphs[index]);
  }

  get hasCues() {
    return Boolean(this.source.transcript.segments[0]?.cue);
  }

  /** Each paragraph's times as a cue. */
  get spans() {
    this.#spans ??= spansOf(this.source, this.paragraphs);
    return this.#spans;
  }

  /** When a word's time has come to be, with its cue's. @param {number} index @param {number} time */
  timeIn(index, time) {
    const paragraph = this.paragraphs[index];
    const from = paragraph.times && naturalSpan(this.source, paragraph);
    return from ? carried(time, from, this.spans[index] ?? from) : time;
  }

  /** A new cue's times are fixed from now on. @param {(span: Span, index: number) => Span} timed */
  retime(timed, kind = "") {
    const paragraphs = this.paragraphs.map((each, n) => {
      const [span, old] = [this.spans[n], { ...naturalSpan(this.source, each), ...each.times }];
      const times = span && timed(span, n);
      const stays = times?.start === old.start && times?.end === old.end && each.first < each.stop;
      return times && !stays ? { ...each, times } : each;
    });
    this.change({ paragraphs, selection: caretAt(this.selection.from) }, kind);
  }

  /** The document as others have changed it. The caret stays by its text. @param {Source} source */
  follow(source) {
    const [before, after] = [this.paragraphs, source.paragraphs].map((all) =>
      all.map((p) => p.text),
    );
    /** @param {Position} position */
    const moved = ({ paragraph, offset }) => {
      const index = Math.min(placeIn(before, after, paragraph), after.length - 1);
      return { paragraph: index, offset: placeIn(before[paragraph], after[index], offset) };
    };
    const selection = { from: moved(this.selection.from), to: moved(this.selection.to) };
    this.source = source;
    [this.#done, this.#undone] = [[], []];
    this.#show({ paragraphs: source.paragraphs, selection }, false);
  }

  /** @param {Source} source @param {readonly Paragraph[]} paragraphs */
  open(source, paragraphs) {
    this.source = source;
    [this.#done, this.#undone] = [[], []];
    this.#show({ paragraphs, selection: caretAt({ paragraph: 0, offset: 0 }) }, false);
  }

  /** @param {Version} after @param {string} kind changes of one kind at one place are undone together */
  change(after, kind = "") {
    const last = this.#done.at(-1);
    const { from, to } = this.selection;
    const goesOn =
      last?.kind === kind &&
      !this.canRedo &&
      !comparePositions(from, to) &&
      !comparePositions(from, last.after.selection.to);
    if (kind && goesOn) last.after = after;
    else
      this.#done.push({
        before: { paragraphs: this.paragraphs, selection: this.selection },
        after,
        kind,
      });
    if (this.#done.length > MOST_STEPS) this.#done.shift();
    this.#undone = [];
    this.#show(after);
  }

  /** @param {Extent} extent @param {string[]} lines */
  replace(extent, lines, kind = "") {
    if (!comparePositions(extent.from, extent.to) && lines.length === 1 && !lines[0]) return;
    this.change(replaced(this.source, this.paragraphs, extent, lines), kind);
  }

  /** A change to the whole, which keeps the caret if it can. @param {readonly Paragraph[]} paragraphs */
  become(paragraphs) {
    const paragraph = Math.min(this.selection.from.paragraph, paragraphs.length - 1);
    const offset = Math.min(this.selection.from.offset, paragraphs[paragraph].text.length);
    this.change({ paragraphs, selection: caretAt({ paragraph, offset }) });
  }

  undo() {
    const step = this.#done.pop();
    if (!step) return;
    this.#undone.push(step);
    this.#show(step.before);
  }

  redo() {
    const step = this.#undone.pop();
    if (!step) return;
    this.#done.push({ ...step, kind: "" });
    this.#show(step.after);
  }

  /** @param {Version} version */
  #show({ paragraphs, selection }, edited = true) {
    this.paragraphs = paragraphs;
    this.selection = selection;
    this.#spans = undefined;
    for (const listener of this.#listeners) listener(edited);
  }
}

/** Where an index into one sequence lies in the other. @param {ArrayLike<string>} before @param {ArrayLike<string>} after @param {number} index */
function placeIn(before, after, index) {
  let head = 0;
  while (head < index && before[head] === after[head]) head++;
  return head === index ? index : Math.max(head, index + after.length - before.length);
}
