// Work in progress, in the browser's own database. Each write is on disk before it is reported.

/** @template T @param {IDBRequest<T>} request @returns {Promise<T>} */
function settled(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

export class Drafts {
  /** @type {IDBDatabase | undefined} */
  #database;

  /** A browser may refuse a page its storage. Nothing is then found, and every write fails. */
  async connect() {
    try {
      const request = indexedDB.open("mlx-speech", 1);
      request.onupgradeneeded = () => request.result.createObjectStore("drafts");
      this.#database = await settled(request);
    } catch {
      this.#database = undefined;
    }
  }

  /** @param {string} key */
  async read(key) {
    const store = this.#database?.transaction("drafts").objectStore("drafts");
    return store && settled(store.get(key)).catch(() => undefined);
  }

  /** @param {string} prefix */
  async keys(prefix) {
    const store = this.#database?.transaction("drafts").objectStore("drafts");
    const range = IDBKeyRange.bound(prefix, `${prefix}\uffff`);
    return store ? (await settled(store.getAllKeys(range)).catch(() => [])).map(String) : [];
  }

  /** Gives what was there before. @param {string} key @param {unknown} value undefined removes it */
  async write(key, value) {
    if (!this.#database) throw new Error("This browser keeps nothing for the page.");
    const transaction = this.#database.transaction("drafts", "readwrite", { durability: "strict" });
    const store = transaction.objectStore("drafts");
    const before = store.get(key);
    if (value === undefined) store.delete(key);
    else store.put(value, key);
    transaction.commit(); // Otherwise a reload just now would abort it.
    await new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    return before.result;
  }
}

/** All local pages share one database, so a draft is filed under its transcript's content. @param {Opened} opened */
export function keyOf({ title, json }) {
  const text = `${title}\n${json}`;
  let [a, b] = [0x811c9dc5, text.length];
  for (let n = 0; n < text.length; n++) {
    a = Math.imul(a ^ text.charCodeAt(n), 0x01000193);
    b = Math.imul((b ^ (b >>> 15)) + a, 0x5bd1e995);
  }
  return `${text.length}-${a >>> 0}-${b >>> 0}`;
}

/** @type {WeakMap<Paragraph, number | string>} */
const packedParagraphs = new WeakMap();

/** @param {Source} source @param {readonly Paragraph[]} paragraphs */
export function packed(source, paragraphs) {
  if (!packedParagraphs.has(source.paragraphs[0])) {
    for (const [index, each] of source.paragraphs.entries()) packedParagraphs.set(each, index);
  }
  return paragraphs.map((each) => {
    const value = packedParagraphs.get(each) ?? JSON.stringify(each);
    packedParagraphs.set(each, value);
    return value;
  });
}

/** @param {Source} source @param {Draft["paragraphs"]} paragraphs @returns {Paragraph[]} */
export function unpacked(source, paragraphs) {
  return paragraphs.map((each) =>
    typeof each === "number" ? source.paragraphs[each] : JSON.parse(each),
  );
}
