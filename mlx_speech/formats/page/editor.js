// The document that is being edited, with its history.
import { caretAt, comparePositions, replaced } from "./edits.js";
import { wordsOf } from "./words.js";

const MOST_STEPS = 2000;

export class Editor {
  /** @type {{before: Version, after: Version, kind: string}[]} */
  #done = [];
  /** @type {{before: Version, after: Version, kind: string}[]} */
  #undone = [];
  /** @type {((edited: boolean) => void)[]} */
  #listeners = [];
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
    for (const listener of this.#listeners) listener(edited);
  }
}
