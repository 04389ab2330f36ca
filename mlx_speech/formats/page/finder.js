// Find and replace, and the way from one doubtful word to the next.
import { element, notify, onPress } from "./dom.js";
import { comparePositions, extentIn, replaced, textIn } from "./edits.js";
import { isDoubtful } from "./view.js";

const MOST_MARKED = 200;

export class Finder {
  #bar = element("finder", HTMLElement);
  #query = element("query", HTMLInputElement);
  #replacement = element("replacement", HTMLInputElement);
  /** @type {Extent[]} */
  #matches = [];
  #editor;
  #view;

  /** @param {import("./editor.js").Editor} editor @param {import("./view.js").View} view */
  constructor(editor, view) {
    this.#editor = editor;
    this.#view = view;
    editor.listen(() => this.isOpen && this.#search());
    for (const id of ["query", "case", "whole"]) {
      element(id, HTMLInputElement).oninput = () => {
        this.#search();
        this.step(0);
      };
    }
    onPress("next", () => this.step(1));
    onPress("previous", () => this.step(-1));
    onPress("replace", () => this.#replaceOne());
    onPress("replace-all", () => this.#replaceAll());
    onPress("close-finder", () => this.close());
    this.#bar.onkeydown = (event) => {
      if (event.isComposing) return;
      if (event.key === "Escape") this.close();
      else if (event.key === "Enter" && event.target === this.#query)
        this.step(event.shiftKey ? -1 : 1);
      else if (event.key === "Enter" && event.target === this.#replacement) this.#replaceOne();
      else return;
      event.preventDefault();
    };
  }

  get isOpen() {
    return !this.#bar.hidden;
  }

  open() {
    const selected = textIn(this.#editor.paragraphs, this.#view.readSelection());
    if (selected && !selected.includes("\n")) this.#query.value = selected;
    this.#bar.hidden = false;
    this.#query.focus();
    this.#query.select();
    this.#search();
  }

  close() {
    this.#bar.hidden = true;
    this.#search();
    this.#view.select();
  }

  /** @param {number} direction 0 stays on a match that begins at the caret */
  step(direction) {
    const match = nextOf(this.#matches, this.#view.readSelection(), direction);
    if (match && this.#view.hasFocus) this.#view.select(match);
    else if (match) {
      this.#editor.selection = match;
      this.#view.reveal(match.from);
    }
    this.#mark();
  }

  get #chosen() {
    const { from, to } = this.#editor.selection;
    return this.#matches.findIndex(
      (each) => !comparePositions(each.from, from) && !comparePositions(each.to, to),
    );
  }

  #search() {
    const query = this.isOpen ? this.#query.value : "";
    // Nobody can see which apostrophe or which space a transcript has.
    const pattern = query
      .replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")
      .replace(/['’]/g, "['’]")
      .replace(/\s+/g, "\\s+");
    const letter = "[\\p{L}\\p{M}\\p{N}]";
    const [exact, whole] = ["case", "whole"].map((id) => element(id, HTMLInputElement).checked);
    const wanted = new RegExp(
      whole ? `(?<!${letter})${pattern}(?!${letter})` : pattern,
      exact ? "gu" : "giu",
    );
    this.#matches = (query ? this.#editor.paragraphs : []).flatMap(({ text }, paragraph) =>
      [...text.matchAll(wanted)].map(({ 0: found, index }) =>
        extentIn(paragraph, { from: index, to: index + found.length }),
      ),
    );
    this.#mark();
  }

  #mark() {
    const [chosen, total] = [this.#chosen, this.#matches.length];
    const first = Math.max(0, chosen - MOST_MARKED / 2);
    const near = this.#matches.slice(first, first + MOST_MARKED);
    this.#view.highlight("found", near);
    this.#view.highlight("chosen", chosen < 0 ? [] : [this.#matches[chosen]]);
    element("count", HTMLElement).textContent =
      chosen < 0 ? `${total} found` : `${chosen + 1} of ${total}`;
  }

  #replaceOne() {
    this.#view.readSelection();
    if (this.#chosen >= 0) this.#editor.replace(this.#editor.selection, [this.#replacement.value]);
    this.step(0);
  }

  #replaceAll() {
    const [{ source }, count] = [this.#editor, this.#matches.length];
    if (!count) return;
    const paragraphs = [...this.#editor.paragraphs];
    for (const { from, to } of this.#matches.toReversed()) {
      const within = extentIn(0, { from: from.offset, to: to.offset });
      const version = replaced(source, [paragraphs[from.paragraph]], within, [
        this.#replacement.value,
      ]);
      paragraphs[from.paragraph] = version.paragraphs[0];
    }
    this.#editor.become(paragraphs);
    element("replace-all", HTMLElement).focus(); // A field would take the key that undoes it.
    element("count", HTMLElement).textContent = `${count} replaced`;
  }
}

/** The search goes round. @template {Extent} T @param {T[]} all @param {Extent} selection @param {number} direction */
function nextOf(all, { from, to }, direction) {
  if (direction < 0)
    return all.findLast((each) => comparePositions(each.from, from) < 0) ?? all.at(-1);
  return all.find((each) => comparePositions(each.from, direction ? to : from) >= 0) ?? all.at(0);
}

/**
 * Select it, ready to be typed over. Returns its time.
 * @param {import("./editor.js").Editor} editor @param {import("./view.js").View} view @param {number} direction
 */
export function selectDoubtful(editor, view, direction) {
  const all = editor.paragraphs.flatMap(({ text }, paragraph) =>
    editor
      .words(paragraph)
      .filter(isDoubtful)
      .map(({ from, to, start }) => {
        const stop = from + text.slice(from, to).replace(/(?<=[^\p{P}])\p{P}+$/u, "").length;
        return { ...extentIn(paragraph, { from, to: stop }), start };
      }),
  );
  const next = nextOf(all, view.readSelection(), direction);
  if (next) view.select({ from: next.from, to: next.to });
  else notify("No doubtful words are left.");
  return next?.start;
}
