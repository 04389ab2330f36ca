// Keeps every change at once, in the browser or in the served file, and says where it is.
import { element, notify } from "./dom.js";
import { keyOf, packed, unpacked } from "./drafts.js";
import { readSource } from "./source.js";
import { transcriptOf } from "./written.js";

const QUIET_MS = 300;
const LONGEST_UNSAVED_MS = 3000;

/** @param {string} text @param {boolean} unsafe whether closing the page would lose work */
function showStatus(text, unsafe = false) {
  const status = element("status", HTMLElement);
  status.textContent = text;
  status.classList.toggle("unsafe", unsafe);
  window.onbeforeunload = unsafe ? (event) => event.preventDefault() : null;
}

/** A transcript with its draft. @param {import("./drafts.js").Drafts} drafts @param {Opened} opened */
export async function resumed(drafts, opened) {
  const [source, key] = [readSource(opened.json), keyOf(opened)];
  /** @type {Draft | undefined} */
  const draft = await drafts.read(key);
  return {
    opened,
    key,
    source,
    draft,
    paragraphs: draft ? unpacked(source, draft) : source.paragraphs,
  };
}

/** @typedef {Awaited<ReturnType<typeof resumed>>} Work */

function newWriter() {
  return crypto.getRandomValues(new Uint32Array(2)).join("-");
}

/** For a page that is a file of its own. */
export class BrowserKeeper {
  #writer = newWriter();
  #writes = 0;
  #drafts;
  #editor;

  /** @param {import("./drafts.js").Drafts} drafts @param {import("./editor.js").Editor} editor @param {Work} work */
  constructor(drafts, editor, work) {
    this.#drafts = drafts;
    this.#editor = editor;
    this.work = this.begin(work);
    editor.listen((edited) => edited && this.#keep(false));
    addEventListener("focus", () => this.#catchUp());
  }

  /** @param {Work} work */
  begin(work) {
    this.work = work;
    this.#describe(work.draft);
    return work;
  }

  downloaded() {
    this.#keep(true);
  }

  /** @param {Draft | undefined} draft */
  #describe(draft) {
    showStatus(
      !draft ? "No changes" : draft.downloaded ? "Saved to a file" : "Kept, but not yet in a file",
    );
  }

  /** @param {boolean} downloaded */
  async #keep(downloaded) {
    const [work, turn] = [this.work, ++this.#writes];
    const paragraphs = packed(work.source, this.#editor.paragraphs);
    const unchanged =
      paragraphs.length === work.source.paragraphs.length &&
      paragraphs.every((each, n) => each === n);
    const known = work.draft;
    work.draft = unchanged
      ? undefined
      : { format: 1, writer: `${this.#writer} ${turn}`, paragraphs, downloaded };
    showStatus("Keeping…");
    try {
      /** @type {Draft | undefined} */
      const other = await this.#drafts.write(work.key, work.draft);
      if (turn === this.#writes) this.#describe(work.draft);
      if (other && other.writer !== known?.writer && !other.writer.startsWith(this.#writer)) {
        const take = () => work === this.work && this.#editor.become(unpacked(work.source, other));
        notify("This transcript was also changed in another tab.", { "Use that version": take });
      }
    } catch {
      if (downloaded || unchanged) this.#describe(work.draft);
      else showStatus("Not kept: this browser stores nothing here. Save to a file", true);
    }
  }

  /** With what was done in another tab. */
  async #catchUp() {
    const [work, turn] = [this.work, this.#writes];
    /** @type {Draft | undefined} */
    const draft = await this.#drafts.read(work.key);
    if (!draft || work !== this.work || turn !== this.#writes) return;
    if (draft.writer === work.draft?.writer || draft.writer.startsWith(this.#writer)) return;
    work.draft = draft;
    const paragraphs = packed(work.source, this.#editor.paragraphs);
    if (String(paragraphs) !== String(draft.paragraphs))
      this.#editor.become(unpacked(work.source, draft));
  }
}

/** For `mlx-speech edit`. A draft lives only until the file has it. */
export class FileKeeper {
  #timer = 0;
  #unsavedSince = 0;
  #busy = false;
  #drafts;
  #editor;
  #file;
  #writer;

  /**
   * @param {import("./drafts.js").Drafts} drafts @param {import("./editor.js").Editor} editor
   * @param {Work} work @param {ServedFile} file
   */
  constructor(drafts, editor, work, file) {
    this.#drafts = drafts;
    this.#editor = editor;
    this.work = work;
    this.#file = { ...file, version: work.draft?.version ?? file.version };
    this.#writer = work.draft?.writer ?? newWriter();
    showStatus(`Saved to ${file.name}`);
    editor.listen(() => this.#changed());
    if (work.draft) this.#changed();
  }

  downloaded() {}

  async save() {
    if (this.#busy || !this.#unsavedSince) return;
    const { source, paragraphs } = this.#editor;
    this.#busy = true;
    try {
      const body = JSON.stringify(transcriptOf(source, paragraphs));
      const headers = {
        "Content-Type": "application/json",
        Writer: this.#writer,
        Version: this.#file.version,
      };
      const reply = await fetch("transcript", { method: "PUT", headers, body });
      if (!reply.ok) throw new RangeError(await reply.text());
      const { name, version } = await reply.json();
      if (name !== this.#file.name) {
        notify(
          `${this.#file.name} has changed on disk, and is left as it is. Your version goes to ${name}.`,
        );
      }
      Object.assign(this.#file, { name, version });
      if (paragraphs === this.#editor.paragraphs) this.#saved();
      else this.#changed(Date.now());
    } catch (error) {
      const cause =
        error instanceof RangeError
          ? error.message
          : "mlx-speech edit has stopped. Download a copy.";
      showStatus(`Not saved: ${cause}`, true);
      this.#unsavedSince = Date.now();
      this.#saveIn(LONGEST_UNSAVED_MS);
    } finally {
      this.#busy = false;
    }
  }

  /** @param {number} since */
  #changed(since = this.#unsavedSince) {
    const { source, key, opened } = this.work;
    if (!since) this.#store(this.#file.id, opened);
    const paragraphs = packed(source, this.#editor.paragraphs);
    this.#store(key, { format: 1, writer: this.#writer, paragraphs, version: this.#file.version });
    this.#unsavedSince = since || Date.now();
    if (!window.onbeforeunload) showStatus("Saving…");
    this.#saveIn(Math.min(QUIET_MS, this.#unsavedSince + LONGEST_UNSAVED_MS - Date.now()));
  }

  #saved() {
    this.#unsavedSince = 0;
    this.#store(this.work.key, undefined);
    this.#store(this.#file.id, undefined);
    showStatus(`Saved to ${this.#file.name}`);
  }

  /** The file is what counts, so a browser without storage is no fault. @param {string} key @param {Draft | Opened | undefined} value */
  #store(key, value) {
    this.#drafts.write(key, value).catch(() => {});
  }

  /** @param {number} milliseconds */
  #saveIn(milliseconds) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.save(), milliseconds);
  }
}
