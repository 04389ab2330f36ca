// Keeps every change at once, in the browser, and says whether it is in a file yet.
import { notify, showStatus } from "./dom.js";
import { keyOf, packed, unpacked } from "./drafts.js";
import { readSource } from "./source.js";

/** @typedef {{opened: Opened, key: string, source: Source, paragraphs: readonly Paragraph[], draft?: Draft}} Work */

/** @param {Opened} opened @param {Draft} [draft] @returns {Work} */
export function workOf(opened, draft) {
  const source = readSource(opened.json);
  const paragraphs = draft ? unpacked(source, draft.paragraphs) : source.paragraphs;
  return { opened, key: keyOf(opened), source, draft, paragraphs };
}

/** A transcript with its draft. @param {import("./drafts.js").Drafts} drafts @param {Opened} opened */
export async function resumed(drafts, opened) {
  return workOf(opened, await drafts.read(keyOf(opened)));
}

/** For a page that is a file of its own. */
export class BrowserKeeper {
  #writer = crypto.getRandomValues(new Uint32Array(2)).join("-");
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

  /** @param {Work} work */
  async restore({ source, paragraphs }) {
    this.#editor.become(
      paragraphs.map(
        (each) => this.work.source.paragraphs[source.paragraphs.indexOf(each)] ?? each,
      ),
    );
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
      if (other && other.writer !== known?.writer && !other.writer?.startsWith(this.#writer)) {
        const take = () =>
          work === this.work && this.#editor.become(unpacked(work.source, other.paragraphs));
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
    if (draft.writer === work.draft?.writer || draft.writer?.startsWith(this.#writer)) return;
    work.draft = draft;
    const paragraphs = packed(work.source, this.#editor.paragraphs);
    if (String(paragraphs) !== String(draft.paragraphs))
      this.#editor.become(unpacked(work.source, draft.paragraphs));
  }
}
