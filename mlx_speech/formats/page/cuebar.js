// The times of the cue that has the caret: typed, nudged, taken from the playhead, or dragged.
import { element, exactClock, onPress } from "./dom.js";
import { withEdge } from "./timing.js";
import { rounded } from "./tokens.js";

const NUDGE_SECONDS = 0.1;
const FINE_NUDGE_SECONDS = 0.01;
const SECONDS_AROUND = 2;
const EDGES = /** @type {const} */ (["start", "end"]);

/** NaN unless it is seconds, or a clock. @param {string} text */
function secondsOf(text) {
  const found = /^([-−+]?)((?:\d+:){0,2}\d*[.,]?\d+)$/.exec(text.trim());
  if (!found) return Number.NaN;
  const parts = found[2].replace(",", ".").split(":");
  return parts.reduce((sum, part) => 60 * sum + Number(part), 0) * (/[-−]/.test(found[1]) ? -1 : 1);
}

export class CueBar {
  #zoom = element("zoom", HTMLElement);
  /** The seconds that the waveform shows. They hold still during a drag. @type {Span} */
  #range = { start: 0, end: 1 };
  #dragging = false;
  #editor;
  #view;
  #player;
  #strip;

  /**
   * @param {import("./editor.js").Editor} editor @param {import("./view.js").View} view
   * @param {import("./player.js").Player} player @param {import("./strip.js").Strip} strip
   */
  constructor(editor, view, player, strip) {
    this.#editor = editor;
    this.#view = view;
    this.#player = player;
    this.#strip = strip;
    for (const edge of EDGES) this.#offer(edge);
    const amount = element("amount", HTMLInputElement);
    const shift = onPress("shift", () => this.#shift(secondsOf(amount.value)));
    amount.onkeydown = (event) => {
      if (event.key === "Enter") shift.click();
    };
    editor.listen(() => this.#show());
    document.addEventListener("selectionchange", () => view.hasFocus && this.#show());
    strip.onshow = () => this.#show();
    player.listen(() => this.#put("zoom-head", player.time));
    this.#show();
  }

  /** @param {"start" | "end"} edge */
  takePlayhead(edge) {
    this.#view.readSelection();
    this.#set(edge, this.#player.time);
  }

  /** @param {"start" | "end"} edge */
  focus(edge) {
    this.#view.readSelection();
    this.#show();
    element(edge, HTMLInputElement).focus();
    element(edge, HTMLInputElement).select();
  }

  get #index() {
    return this.#editor.selection.from.paragraph;
  }

  get #span() {
    return this.#editor.hasCues ? this.#editor.spans[this.#index] : undefined;
  }

  /** @param {"start" | "end"} edge */
  #offer(edge) {
    const [field, grip] = [element(edge, HTMLInputElement), element(`${edge}-grip`, HTMLElement)];
    field.onchange = () => this.#set(edge, secondsOf(field.value));
    field.onkeydown = (event) => {
      const direction = { ArrowUp: 1, ArrowDown: -1 }[event.key];
      const step = event.shiftKey ? FINE_NUDGE_SECONDS : NUDGE_SECONDS;
      if (!direction && event.key !== "Enter") return;
      event.preventDefault();
      this.#set(edge, secondsOf(field.value) + (direction ?? 0) * step);
      if (!direction) this.#view.select();
    };
    onPress(`${edge}-here`, () => this.takePlayhead(edge));
    let drag = "";
    grip.onmousedown = (event) => event.preventDefault(); // The caret stays where it is.
    grip.onpointerdown = (event) => {
      grip.setPointerCapture(event.pointerId);
      [this.#dragging, drag] = [true, `drag ${event.timeStamp}`];
    };
    grip.onpointermove = (event) => {
      if (!(this.#dragging && grip.hasPointerCapture(event.pointerId))) return;
      const [box, { start, end }] = [this.#zoom.getBoundingClientRect(), this.#range];
      this.#set(edge, start + ((event.clientX - box.left) / box.width) * (end - start), drag);
    };
    grip.onlostpointercapture = () => {
      this.#dragging = false;
      this.#show();
    };
  }

  /** The other voices of its cue go with it. @param {"start" | "end"} edge @param {number} time */
  #set(edge, time, kind = "") {
    const [own, { source, paragraphs }] = [this.#span, this.#editor];
    /** @param {number} n */
    const cueOf = (n) => source.transcript.segments[source.originals[paragraphs[n].first]?.segment];
    const place = cueOf(this.#index)?.style?.place;
    if (own && Number.isFinite(time) && time !== own[edge]) {
      this.#editor.retime((span, n) => {
        const together = span.start === own.start && span.end === own.end;
        const isOwn = n === this.#index || (together && cueOf(n)?.style?.place === place);
        return isOwn ? withEdge(span, edge, time) : span;
      }, kind);
    }
    this.#show(true);
  }

  /** No cue goes before the recording's start. @param {number} seconds */
  #shift(seconds) {
    const from = this.#span?.start;
    if (from === undefined || !seconds) return;
    const by = Math.max(seconds, -from);
    this.#editor.retime((span) =>
      span.start < from ? span : { start: rounded(span.start + by), end: rounded(span.end + by) },
    );
  }

  /** @param {boolean} always even in a field that someone is typing in */
  #show(always = false) {
    const span = this.#span;
    element("cue", HTMLElement).hidden = !this.#editor.hasCues;
    for (const edge of EDGES) {
      const field = element(edge, HTMLInputElement);
      field.disabled = !span;
      if (always || field !== document.activeElement)
        field.value = span ? exactClock(span[edge]) : "";
    }
    if (!span) return;
    if (!this.#dragging) {
      this.#range = { start: span.start - SECONDS_AROUND, end: span.end + SECONDS_AROUND };
    }
    for (const edge of EDGES) this.#put(`${edge}-grip`, span[edge]);
    this.#put("zoom-head", this.#player.time);
    this.#strip.drawPart(element("zoom-wave", HTMLCanvasElement), this.#range, span);
  }

  /** @param {string} id @param {number} time */
  #put(id, time) {
    const { start, end } = this.#range;
    element(id, HTMLElement).style.left = `${(100 * (time - start)) / (end - start)}%`;
  }
}
