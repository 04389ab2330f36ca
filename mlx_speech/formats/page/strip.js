// The whole recording as a strip: how loud it is, in the colour of who is speaking.
import { clock, element, hueOf } from "./dom.js";

const BAR_PIXELS = 3;
const LEVELS_A_SECOND = 25;
const REDRAW_MS = 400;
// Decoding holds the whole recording in memory, at its own rate.
const LONGEST_DECODED_SECONDS = 1800;

export class Strip {
  #strip = element("strip", HTMLElement);
  #canvas = element("wave", HTMLCanvasElement);
  /** From 0 to 99. Without them, speech is drawn at one height. @type {number[]} */
  levels = [];
  onshow = () => {};
  #editor;
  #player;

  /** @param {import("./editor.js").Editor} editor @param {import("./player.js").Player} player */
  constructor(editor, player) {
    this.#editor = editor;
    this.#player = player;
    const strip = this.#strip;
    let timer = 0;
    editor.listen(() => {
      clearTimeout(timer);
      timer = setTimeout(() => this.show(this.levels), REDRAW_MS);
    });
    new ResizeObserver(() => this.show(this.levels)).observe(strip);
    player.audio.addEventListener("durationchange", () => this.show(this.levels));
    player.listen(() => this.#placeHead());
    strip.onmousedown = (event) => event.preventDefault(); // The caret stays where it is.
    strip.onpointerdown = strip.onpointermove = (event) => {
      if (event.type === "pointerdown") strip.setPointerCapture(event.pointerId);
      if (!strip.hasPointerCapture(event.pointerId)) return;
      const box = strip.getBoundingClientRect();
      player.seek(((event.clientX - box.left) / box.width) * this.#seconds);
    };
    strip.onkeydown = (event) => {
      const steps = {
        ArrowLeft: -5,
        ArrowRight: 5,
        PageDown: -60,
        PageUp: 60,
        Home: -1e9,
        End: 1e9,
      }[event.key];
      if (!steps) return;
      event.preventDefault();
      player.seek(Math.min(player.time + steps, this.#seconds));
    };
  }

  get #seconds() {
    const { transcript, originals } = this.#editor.source;
    const { duration } = this.#player.audio;
    return (
      (Number.isFinite(duration) && duration) || transcript.duration || originals.at(-1)?.end || 1
    );
  }

  /** For a recording that the user has chosen. @param {File} file */
  async measure(file) {
    this.show([]);
    const { audio } = this.#player;
    const address = audio.src;
    await new Promise((done) => audio.addEventListener("loadedmetadata", done, { once: true }));
    if (
      audio.src !== address ||
      !(audio.duration <= LONGEST_DECODED_SECONDS) ||
      file.size > 2 ** 29
    )
      return;
    const context = new OfflineAudioContext(1, 1, 8000);
    const decoded = await context.decodeAudioData(await file.arrayBuffer()).catch(() => null);
    if (!decoded || audio.src !== address) return;
    const [samples, peaks] = [
      decoded.getChannelData(0),
      new Array(Math.ceil(decoded.duration * LEVELS_A_SECOND)).fill(0),
    ];
    for (let n = 0; n < samples.length; n++) {
      const bin = Math.floor((n * peaks.length) / samples.length);
      peaks[bin] = Math.max(peaks[bin], Math.abs(samples[n]));
    }
    const top = Math.max(...peaks) || 1;
    this.show(peaks.map((peak) => Math.round((99 * peak) / top)));
  }

  /** @param {number[]} levels */
  show(levels) {
    this.levels = levels;
    const [canvas, scale] = [this.#canvas, devicePixelRatio];
    [canvas.width, canvas.height] = [
      this.#strip.clientWidth * scale,
      this.#strip.clientHeight * scale,
    ];
    const context = canvas.getContext("2d");
    const count = Math.floor(this.#strip.clientWidth / BAR_PIXELS);
    if (!context || !count) return;
    const speakers = this.#speakers(count);
    for (const [bar, speaker] of speakers.entries()) {
      const [from, to] = [bar, bar + 1].map((edge) => Math.floor((edge * levels.length) / count));
      const own = levels.slice(from, Math.max(to, from + 1));
      const level = own.length
        ? own.reduce((a, b) => a + b) / own.length
        : speaker === null
          ? 0
          : 40;
      const height = Math.max(scale, (canvas.height * level) / 99);
      context.fillStyle =
        speaker === null ? "#8a929c" : `hsl(${speaker ? hueOf(speaker) : 215} 65% 55%)`;
      context.fillRect(
        (bar * canvas.width) / count,
        (canvas.height - height) / 2,
        (BAR_PIXELS - 1) * scale,
        height,
      );
    }
    this.#placeHead();
    this.onshow();
  }

  /** @param {HTMLCanvasElement} canvas @param {Span} range @param {Span} cue is in colour */
  drawPart(canvas, range, cue) {
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight];
    const [context, rate] = [canvas.getContext("2d"), this.levels.length / this.#seconds];
    for (let x = 0; context && x < canvas.width; x++) {
      const time = range.start + ((range.end - range.start) * x) / canvas.width;
      const height = Math.max(
        1,
        (canvas.height * (this.levels[Math.floor(time * rate)] ?? 0)) / 99,
      );
      context.fillStyle = cue.start <= time && time < cue.end ? "hsl(215 65% 55%)" : "#8a929c";
      context.fillRect(x, (canvas.height - height) / 2, 1, height);
    }
  }

  /** Who says most in each bar. @param {number} count */
  #speakers(count) {
    const width = this.#seconds / count;
    const bars = Array.from(
      { length: count },
      () => /** @type {Map<string, number>} */ (new Map()),
    );
    for (const [index, { speaker }] of this.#editor.paragraphs.entries()) {
      for (const { start, end } of this.#editor.words(index)) {
        for (const bar of bars.slice(Math.floor(start / width), Math.ceil(end / width))) {
          bar.set(speaker, (bar.get(speaker) ?? 0) + Math.min(end - start, width));
        }
      }
    }
    return bars.map((bar) => [...bar].sort((a, b) => b[1] - a[1])[0]?.[0] ?? null);
  }

  #placeHead() {
    const [strip, { time }] = [this.#strip, this.#player];
    element("head", HTMLElement).style.transform = `translateX(${(100 * time) / this.#seconds}%)`;
    const text = `${clock(time)} of ${clock(this.#seconds)}`;
    if (strip.ariaValueText === text) return;
    Object.assign(strip, { ariaValueText: text, ariaValueNow: time, ariaValueMax: this.#seconds });
  }
}
