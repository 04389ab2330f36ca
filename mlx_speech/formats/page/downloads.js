// The document as files.
import { create, notify } from "./dom.js";

const BLOB_LIFE_MS = 60_000;

/** @param {string} name @param {BlobPart} content @param {string} type */
export function download(name, content, type) {
  const href = URL.createObjectURL(new Blob([content], { type }));
  create("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), BLOB_LIFE_MS);
}

/**
 * This page, with another transcript in it.
 * @param {Element} blank the page before anything was drawn @param {PageData} data @param {TranscriptRecord} transcript
 */
export function pageWith(blank, data, transcript) {
  const page = /** @type {Element} */ (blank.cloneNode(true));
  for (const [id, value] of Object.entries({ data, transcript })) {
    // With no opening bracket, nothing in it can end its element.
    page.querySelector(`#${id}`)?.replaceChildren(JSON.stringify(value).replaceAll("<", "\\u003c"));
  }
  page.querySelector("title")?.replaceChildren(data.title);
  return `<!doctype html>\n${page.outerHTML}\n`;
}

/** From the writers of `mlx-speech render`. @param {string} title @param {string} format @param {TranscriptRecord} transcript */
export async function downloadRendered(title, format, transcript) {
  const request = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(transcript),
  };
  const reply = await fetch(`render/${format}`, request).catch(() => null);
  if (reply?.ok) download(`${title}.${format}`, await reply.blob(), "application/octet-stream");
  else
    notify(
      reply
        ? await reply.text()
        : "mlx-speech edit has stopped. Download the JSON, and render that.",
    );
}
