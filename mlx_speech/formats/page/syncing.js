// Keeps the page of `mlx-speech edit` and its file the same. The server merges what differs.
import { notify, showStatus } from "./dom.js";
import { keyOf, packed, unpacked } from "./drafts.js";
import { workOf } from "./keeping.js";
import { readSource } from "./source.js";
import { transcriptOf } from "./written.js";

const QUIET_MS = 300;
const LONGEST_UNSAVED_MS = 3000;
const LOOK_MS = 1000;
const CLOSING_TAB_MS = 300;

/** @param {string} route @param {object} [body] @returns {Promise<any>} null asks for the base */
async function ask(route, body) {
  const headers = { "Content-Type": "application/json" };
  const reply = await fetch(route, body && { method: "PUT", headers, body: JSON.stringify(body) });
  if (reply.status === 422) throw new RangeError(await reply.text());
  return reply.status === 409 ? null : reply.json();
}

/**
 * Gives the file's new version, which is empty if others' changes are in it too.
 * @param {Source} source @param {readonly Paragraph[]} from @param {readonly Paragraph[]} to
 * @param {string} version the file's, if it is known to hold `from` @returns {Promise<string>}
 */
async function send(source, from, to, version = "") {
  const transcript = transcriptOf(source, to);
  const plain = version && (await ask("transcript", { transcript, version }));
  return (plain || (await ask("transcript", { transcript, base: transcriptOf(source, from) })))
    .version;
}

export class FileKeeper {
  #timer = 0;
  #unsavedSince = 0;
  #busy = false;
  #composing = false;
  #tab = ` ${crypto.getRandomValues(new Uint32Array(2)).join("-")}`;
  /** What the server has taken. @type {readonly Paragraph[]} */
  #base;
  /** What it may have taken. That is sent again before anything later. @type {readonly Paragraph[] | undefined} */
  #sent;
  #drafts;
  #editor;
  #file;

  /**
   * @param {import("./drafts.js").Drafts} drafts @param {import("./editor.js").Editor} editor
   * @param {import("./keeping.js").Work} work @param {ServedFile} file
   */
  constructor(drafts, editor, work, file) {
    this.#drafts = drafts;
    this.#editor = editor;
    this.#file = { ...file };
    this.#base = editor.paragraphs;
    this.work = work;
    // While it is held, no other tab takes this one's draft for abandoned.
    navigator.locks.request(file.id + this.#tab, () => new Promise(() => {}));
    editor.listen((edited) => edited && this.#changed());
    for (const type of ["compositionstart", "compositionend"]) {
      addEventListener(type, () => {
        this.#composing = type === "compositionstart";
      });
    }
  }

  downloaded() {}

  /** @param {import("./keeping.js").Work} work */
  async restore({ source, paragraphs }) {
    await send(source, source.paragraphs, paragraphs);
    await this.save();
  }

  /** Save abandoned drafts and this tab's changes, and then take in everyone else's. */
  async save() {
    if (this.#busy) return;
    this.#busy = true;
    let wait = LOOK_MS;
    try {
      await this.#recover();
      await this.#push();
      await this.#pull();
      if (this.#unsavedSince) wait = QUIET_MS;
      showStatus(this.#unsavedSince ? "Saving…" : `Saved to ${this.#file.name}`);
    } catch (error) {
      const stopped = `Start mlx-speech edit again, with port ${location.port} free.`;
      const cause = error instanceof RangeError ? error.message : stopped;
      const unsafe = Boolean(this.#unsavedSince);
      showStatus(`${unsafe ? "Not saved" : "Not connected"}: ${cause}`, unsafe);
    } finally {
      this.#busy = false;
      this.#saveIn(wait);
    }
  }

  async #recover() {
    const own = this.#file.id + this.#tab;
    for (const name of await this.#drafts.keys(this.#file.id)) {
      if (name === own) continue;
      const signal = AbortSignal.timeout(CLOSING_TAB_MS);
      await navigator.locks
        .request(name, { signal }, () => this.#saveAbandoned(name))
        .catch((error) => {
          if (!(error instanceof DOMException)) throw error;
        });
    }
  }

  /** @param {string} name */
  async #saveAbandoned(name) {
    /** @type {Opened | undefined} */
    const opened = await this.#drafts.read(name);
    if (!opened) return;
    const key = keyOf(opened) + name.slice(this.#file.id.length);
    /** @type {Draft | undefined} */
    const draft = await this.#drafts.read(key);
    if (draft) {
      const source = readSource(opened.json);
      let from = draft.base ? unpacked(source, draft.base) : source.paragraphs;
      for (const step of [...(draft.sent ? [draft.sent] : []), draft.paragraphs]) {
        const to = unpacked(source, step);
        await send(source, from, to);
        await this.#store(key, { ...draft, base: step, sent: undefined });
        from = to;
      }
    }
    await Promise.all([name, key].map((each) => this.#store(each, undefined)));
  }

  async #push() {
    if (!this.#unsavedSince) return;
    this.#sent ??= this.#editor.paragraphs;
    await this.#keepDraft();
    this.#file.version = await send(this.work.source, this.#base, this.#sent, this.#file.version);
    [this.#base, this.#sent] = [this.#sent, undefined];
    this.#unsavedSince = this.#base === this.#editor.paragraphs ? 0 : Date.now();
    if (this.#unsavedSince) return this.#keepDraft();
    const keys = [this.#file.id, this.work.key].map((each) => each + this.#tab);
    await Promise.all(keys.map((each) => this.#store(each, undefined)));
  }

  async #pull() {
    const isIdle = () =>
      !(this.#unsavedSince || this.#composing || document.querySelector("dialog[open]"));
    if ((await ask("version")).version === this.#file.version || !isIdle()) return;
    const { transcript, version } = await ask("transcript");
    if (!isIdle()) return;
    const opened = { title: this.work.opened.title, json: JSON.stringify(transcript) };
    this.work = workOf(opened);
    const { source } = this.work;
    [this.#base, this.#file.version] = [source.paragraphs, version];
    this.#editor.follow(source);
    warnOfConflicts(source.paragraphs);
  }

  #changed() {
    if (!this.#unsavedSince) this.#store(this.#file.id + this.#tab, this.work.opened);
    this.#unsavedSince ||= Date.now();
    this.#keepDraft();
    if (!window.onbeforeunload) showStatus("Saving…");
    this.#saveIn(Math.min(QUIET_MS, this.#unsavedSince + LONGEST_UNSAVED_MS - Date.now()));
  }

  #keepDraft() {
    const [paragraphs, base, sent] = [this.#editor.paragraphs, this.#base, this.#sent].map(
      (each) => each && packed(this.work.source, each),
    );
    return this.#store(this.work.key + this.#tab, { format: 1, paragraphs, base, sent });
  }

  /** The file is what counts, so a browser without storage is no fault. @param {string} key @param {object | undefined} value */
  async #store(key, value) {
    await this.#drafts.write(key, value).catch(() => {});
  }

  /** @param {number} milliseconds */
  #saveIn(milliseconds) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.save(), milliseconds);
  }
}

/** With no draft and no other tab on this port, later pages need not come by. @param {import("./drafts.js").Drafts} drafts @param {string} id */
export async function leavePort(drafts, id) {
  const tabs = (await navigator.locks.query()).held?.filter(({ name }) => name?.startsWith(id));
  if (tabs?.length === 1 && !(await drafts.keys(id)).length)
    await fetch("unused", { method: "PUT" });
}

/** @param {readonly Paragraph[]} paragraphs */
export function warnOfConflicts(paragraphs) {
  if (paragraphs.some(({ text, speaker }) => (text + speaker).includes("⟦"))) {
    notify("The same words were also changed elsewhere. Both stay, as ⟦ one ¦ other ⟧.");
  }
}
