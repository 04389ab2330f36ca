// The recording and its controls. None of them takes the keyboard from the text.
import { clock, element, notify, onPress } from "./dom.js";

const SKIP_SECONDS = 3;
const RUN_UP_SECONDS = 1;
const LONGEST_SEEK_MS = 2000;

export class Player {
  audio = element("audio", HTMLAudioElement);
  #speed = element("speed", HTMLSelectElement);
  /** Whether it stands where it was paused, in the middle of a word. */
  #interrupted = false;
  #watchdog = 0;
  /** @type {((sought: boolean) => void)[]} */
  #listeners = [];

  constructor() {
    const { audio } = this;
    const play = onPress("play", () => this.toggle());
    onPress("back", () => this.skip(-1));
    const tick = () => {
      this.#report(false);
      if (!audio.paused) requestAnimationFrame(tick);
    };
    audio.onplay =
      audio.onpause =
      audio.onemptied =
        () => {
          play.textContent = audio.paused ? "Play" : "Pause";
          tick();
        };
    audio.ontimeupdate = audio.ondurationchange = () => this.#report(false);
    audio.onerror = () =>
      this.askForRecording("The recording is missing, or this browser cannot play it.");
    this.#speed.onchange = () => this.changeSpeed(0);
  }

  get time() {
    return this.audio.currentTime;
  }

  /** Its argument says whether the user moved it. @param {(sought: boolean) => void} listener */
  listen(listener) {
    this.#listeners.push(listener);
  }

  /** @param {string} address */
  load(address) {
    if (this.audio.src.startsWith("blob:")) URL.revokeObjectURL(this.audio.src);
    this.audio.src = address;
  }

  /** @param {string} reason */
  askForRecording(reason) {
    notify(reason, {
      "Choose the recording…": () => element("recording", HTMLInputElement).click(),
    });
  }

  toggle() {
    if (this.audio.paused) {
      if (this.#interrupted && !this.audio.ended) this.seek(this.time - RUN_UP_SECONDS, false);
      this.play();
    } else {
      this.audio.pause();
      this.#interrupted = true;
    }
  }

  play() {
    if (!this.audio.src || this.audio.error) this.askForRecording("There is no recording to play.");
    else this.audio.play().catch(() => {}); // A pause cut it short, or `onerror` has told why.
  }

  /** @param {number} time @param {boolean} sought whether the page may go there too */
  seek(time, sought = true) {
    this.#interrupted = false;
    this.audio.currentTime = Math.max(0, time);
    this.#report(sought);
    clearTimeout(this.#watchdog);
    this.#watchdog = setTimeout(() => this.audio.seeking && this.#restart(), LONGEST_SEEK_MS);
  }

  /** Now and then Chromium never finishes a seek that closely follows others. */
  #restart() {
    const { currentTime, paused } = this.audio;
    this.audio.load();
    this.audio.currentTime = currentTime;
    if (!paused) this.play();
  }

  /** @param {number} steps */
  skip(steps) {
    this.seek(this.time + steps * SKIP_SECONDS, false);
  }

  /** @param {number} steps */
  changeSpeed(steps) {
    const speed = this.#speed;
    speed.selectedIndex = Math.max(0, Math.min(speed.selectedIndex + steps, speed.length - 1));
    this.audio.playbackRate = this.audio.defaultPlaybackRate = Number(speed.value);
  }

  /** @param {boolean} sought */
  #report(sought) {
    const [now, text] = [element("now", HTMLElement), clock(this.time)];
    if (now.textContent !== text) now.textContent = text;
    for (const listener of this.#listeners) listener(sought);
  }
}
