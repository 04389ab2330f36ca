// Draws the document, and translates between its positions and the browser's.
import { clock, create, element, exactClock, hueOf, reveal } from "./dom.js";
import { caretAt, comparePositions, italicsOf } from "./edits.js";
import { warningsOf } from "./timing.js";

const DOUBTFUL = 0.75;

/** @param {Word} word */
export function isDoubtful(word) {
  const marksConflict = /^[⟦¦⟧]$/.test(word.original?.text ?? "");
  return marksConflict || (word.original?.record?.probability ?? 1) < DOUBTFUL;
}

/** By most of its letters. A browser would go by the first, which may be a foreign name's. @param {string} text */
function directionOf(text) {
  const leftwards = text.match(/[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/g)?.length;
  return leftwards && 2 * leftwards > (text.match(/\p{L}/gu)?.length ?? 0) ? "rtl" : "ltr";
}

export class View {
  root = element("text", HTMLElement);
  /** @type {HTMLElement[]} */
  #sections = [];
  /** @type {Map<Paragraph, HTMLElement>} */
  #drawn = new Map();
  #editor;

  /** @param {import("./editor.js").Editor} editor */
  constructor(editor) {
    this.#editor = editor;
    this.#draw();
    editor.listen((edited) => {
      this.#draw();
      if (this.hasFocus) this.select(editor.selection, edited);
    });
    document.addEventListener("selectionchange", () => this.readSelection());
  }

  get hasFocus() {
    return document.activeElement === this.root;
  }

  /** Give the text the keyboard, with this selection in view. @param {Extent} extent */
  select(extent = this.#editor.selection, scroll = true) {
    this.root.focus({ preventScroll: true });
    getSelection()?.setBaseAndExtent(...this.#point(extent.from), ...this.#point(extent.to));
    this.#editor.selection = extent;
    if (scroll) this.reveal(extent.to);
  }

  /** @param {Position} position */
  reveal(position) {
    reveal(this.boxOf(caretAt(position)));
  }

  /** @param {Extent} extent */
  boxOf(extent) {
    const own = this.#range(extent).getClientRects()[0];
    return own ?? this.body(extent.from.paragraph).getBoundingClientRect();
  }

  /** Style these as `::highlight(name)`, which changes no node. @param {string} name @param {Extent[]} extents */
  highlight(name, extents) {
    CSS.highlights?.set(name, new Highlight(...extents.map((extent) => this.#range(extent))));
  }

  /** @param {Extent} extent */
  #range({ from, to }) {
    const range = new Range();
    range.setStart(...this.#point(from));
    range.setEnd(...this.#point(to));
    return range;
  }

  /** @param {MouseEvent} event */
  positionUnder({ clientX, clientY }) {
    const caret = document.caretPositionFromPoint?.(clientX, clientY);
    if (caret) return this.positionOf(caret.offsetNode, caret.offset);
    const range = document.caretRangeFromPoint(clientX, clientY); // Safari's.
    return range && this.extentOf(range).from;
  }

  /** The browser reports a selection's change only later, so each command asks first. */
  readSelection() {
    const selection = getSelection();
    if (this.hasFocus && selection?.rangeCount && this.root.contains(selection.anchorNode)) {
      this.#editor.selection = this.extentOf(selection.getRangeAt(0));
    }
    return this.#editor.selection;
  }

  /** @param {AbstractRange} range @returns {Extent} */
  extentOf(range) {
    const [from, to] = [
      this.positionOf(range.startContainer, range.startOffset),
      this.positionOf(range.endContainer, range.endOffset),
    ].sort(comparePositions);
    return { from, to };
  }

  /** @param {Node} node @param {number} offset @returns {Position} */
  positionOf(node, offset) {
    const section = (node instanceof Element ? node : node.parentElement)?.closest("section");
    const index = section ? this.#sections.indexOf(section) : node === this.root ? offset : 0;
    const paragraph = Math.max(0, Math.min(index, this.#sections.length - 1));
    const range = new Range();
    range.setStart(this.body(paragraph), 0);
    range.setEnd(node, offset); // An end in the margin, before the start, collapses it.
    return {
      paragraph,
      offset: Math.min(range.toString().length, this.#editor.paragraphs[paragraph].text.length),
    };
  }

  /** @param {number} index */
  body(index) {
    return /** @type {HTMLElement} */ (this.#sections[index].lastChild);
  }

  /** Have a paragraph drawn anew, where the browser has written in it. @param {number} index */
  redraw(index) {
    this.#drawn.delete(this.#editor.paragraphs[index]);
    this.#draw();
  }

  /** @param {Position} position @returns {[Node, number]} */
  #point({ paragraph, offset }) {
    const texts = document.createTreeWalker(this.body(paragraph), NodeFilter.SHOW_TEXT);
    let left = offset;
    for (let node = texts.nextNode(); node instanceof Text; node = texts.nextNode()) {
      if (left <= node.length) return [node, left];
      left -= node.length;
    }
    return [this.body(paragraph), 0];
  }

  #draw() {
    const { paragraphs } = this.#editor;
    const before = this.#drawn;
    this.#sections = paragraphs.map((each, index) => before.get(each) ?? this.#section(index));
    this.#drawn = new Map(paragraphs.map((each, index) => [each, this.#sections[index]]));
    const wanted = new Set(/** @type {Node[]} */ (this.#sections));
    for (const node of [...this.root.childNodes]) if (!wanted.has(node)) node.remove();
    let next = this.root.firstChild;
    for (const section of this.#sections) {
      if (section === next) next = next.nextSibling;
      else this.root.insertBefore(section, next);
    }
    if (this.#editor.hasCues) this.#drawTimes();
  }

  /** These depend on a cue's neighbours too. */
  #drawTimes() {
    const { paragraphs, spans } = this.#editor;
    for (const [n, section] of this.#sections.entries()) {
      const [span, next] = [spans[n], spans[n + 1] ?? spans[n + 2]];
      const facts = `${span?.start} ${span?.end} ${next?.start} ${next?.end}`;
      if (section.dataset.times === facts) continue;
      section.dataset.times = facts;
      const [, start, end, warning] = /** @type {Element} */ (section.firstChild).children;
      Object.assign(start, { textContent: span ? exactClock(span.start) : "", value: span?.start });
      end.textContent = span ? exactClock(span.end) : "";
      warning.textContent = span ? warningsOf(paragraphs[n].text, span, next).join("\n") : "";
    }
  }

  /** @param {number} index */
  #section(index) {
    const { speaker, text, first } = this.#editor.paragraphs[index];
    const { transcript, originals } = this.#editor.source;
    const words = this.#editor.words(index);
    const start = (words[0] ?? originals[first] ?? originals[first - 1])?.start ?? 0;
    const margin = create("div", { className: "margin", contentEditable: "false" });
    const name = create("button", {
      className: "speaker",
      textContent: speaker || "Add speaker",
      tabIndex: -1,
    });
    if (speaker) name.style.setProperty("--hue", String(hueOf(speaker)));
    else name.classList.add("nobody");
    const time = create("button", {
      className: "time",
      textContent: clock(start),
      value: String(start),
      tabIndex: -1,
    });
    margin.append(name, time);
    if (this.#editor.hasCues) {
      const end = create("button", { className: "end", title: "Set its end", tabIndex: -1 });
      margin.append(end, create("div", { className: "warning" }));
    }

    const lang = transcript.segments[words[0]?.segment]?.language ?? transcript.language ?? "";
    const body = create("p", { dir: directionOf(text), lang });
    // Browsers go through all of an editor's elements at each key, so most words have none.
    const italic = italicsOf(this.#editor.source, this.#editor.paragraphs[index]);
    const kinds = Object.entries({ doubtful: words.filter(isDoubtful), italic });
    const ends = kinds.flatMap(([, all]) => all.flatMap(({ from, to }) => [from, to]));
    const edges = [...new Set([0, text.length, ...ends])].sort((a, b) => a - b);
    for (const [n, at] of edges.slice(0, -1).entries()) {
      const own = kinds.filter(([, all]) => all.some(({ from, to }) => from <= at && at < to));
      const [className, textContent] = [
        own.map(([kind]) => kind).join(" "),
        text.slice(at, edges[n + 1]),
      ];
      body.append(className ? create("span", { className, textContent }) : textContent);
    }
    if (!text || text.endsWith("\n")) body.append(create("br")); // A line for the caret.
    const section = create("section");
    section.append(margin, body);
    return section;
  }
}
