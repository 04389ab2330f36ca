// The File menu: what is saved, opened and played.
import { create, element, notify, onPress } from "./dom.js";
import { download, downloadRendered, pageWith } from "./downloads.js";
import { packed } from "./drafts.js";
import { BrowserKeeper, resumed, workOf } from "./keeping.js";
import { FileKeeper } from "./syncing.js";
import { plainText, transcriptOf } from "./written.js";

const LARGEST_JSON = 2 ** 28;

/**
 * Returns the command that saves.
 * @param {{
 *   data: PageData, blank: Element, own: Opened, pageKey: string, work: import("./keeping.js").Work,
 *   drafts: import("./drafts.js").Drafts, editor: import("./editor.js").Editor,
 *   player: import("./player.js").Player, strip: import("./strip.js").Strip,
 * }} page
 */
export function offerFiles({ data, blank, own, pageKey, work, drafts, editor, player, strip }) {
  const { file } = data;
  const keeper = file
    ? new FileKeeper(drafts, editor, work, file)
    : new BrowserKeeper(drafts, editor, work);
  const transcript = () => transcriptOf(editor.source, editor.paragraphs);
  const title = () => keeper.work.opened.title;
  /** A file that was saved from this page, unlike any other, goes with the page's recording. */
  const sharesRecording = () => editor.source.transcript.duration === JSON.parse(own.json).duration;

  function saveJson() {
    download(`${title()}.json`, `${JSON.stringify(transcript())}\n`, "application/json");
    keeper.downloaded();
  }

  function savePage() {
    const audio = sharesRecording() ? data.audio : null;
    const page = pageWith(
      blank,
      { title: title(), audio, levels: strip.levels, file: null },
      transcript(),
    );
    download(`${title()}.html`, page, "text/html");
    keeper.downloaded();
  }

  async function copyText() {
    try {
      await navigator.clipboard.writeText(plainText(editor.paragraphs));
      notify("The text is copied.");
    } catch {
      notify("The browser does not allow copying. Download the text instead.");
    }
  }

  function showOpened() {
    offerDiscarded();
    const isOwn = keeper.work.opened.json === own.json;
    document.title = element("title", HTMLElement).textContent = title();
    element("own", HTMLElement).hidden = isOwn || Boolean(file);
    const linked = isOwn || file || sharesRecording();
    const address = file ? file.hasRecording && "recording" : linked && data.audio;
    strip.show(linked ? data.levels : []);
    if (address) player.load(address);
    else {
      player.audio.removeAttribute("src");
      player.audio.load();
      player.askForRecording("This transcript has no recording yet.");
    }
  }

  /** The draft of the last one stays, for when that is opened again. @param {Opened} opened */
  async function open(opened) {
    const next = await resumed(drafts, opened);
    if (keeper instanceof BrowserKeeper) keeper.begin(next);
    editor.open(next.source, next.paragraphs);
    element("notice", HTMLElement).replaceChildren();
    showOpened();
    if (next.draft)
      notify("Your later changes to this transcript are back.", { "Discard them": revert });
    await drafts.write(pageKey, opened === own ? undefined : opened).catch(() => {});
  }

  function revert() {
    notify("Discard all changes to this transcript?", { Discard: discard });
  }

  const discardedKey = () => `discarded ${file?.id ?? keeper.work.key}`;

  async function offerDiscarded() {
    element("restore", HTMLElement).hidden = !(await drafts.keys(discardedKey())).length;
  }

  async function discard() {
    const { opened, source } = keeper.work;
    if (editor.paragraphs === source.paragraphs) return;
    const draft = { format: 1, paragraphs: packed(source, editor.paragraphs) };
    await drafts.write(discardedKey(), { opened, draft }).catch(() => {});
    editor.become(source.paragraphs);
    await offerDiscarded();
  }

  async function restore() {
    const { opened, draft } = await drafts.read(discardedKey());
    await keeper.restore(workOf(opened, draft)).catch(() => notify("Start mlx-speech edit again."));
  }

  whenChosen("json", async (chosen) => {
    try {
      if (chosen.size > LARGEST_JSON) throw new RangeError("It is too large.");
      await open({ title: chosen.name.replace(/\.json$/i, ""), json: await chosen.text() });
    } catch {
      notify(`${chosen.name} is no transcript. Choose a JSON file of this page or of mlx-speech.`);
    }
  });
  whenChosen("recording", (chosen) => {
    element("notice", HTMLElement).replaceChildren();
    player.load(URL.createObjectURL(chosen));
    strip.measure(chosen);
  });

  const save = keeper instanceof FileKeeper ? () => keeper.save() : saveJson;
  onPress("save", saveJson).textContent = file ? "Download JSON" : "Save JSON";
  onPress("save-page", savePage);
  onPress("save-text", () =>
    download(`${title()}.txt`, plainText(editor.paragraphs), "text/plain"),
  );
  onPress("copy", copyText);
  onPress("open", () => element("json", HTMLInputElement).click()).hidden = Boolean(file);
  onPress("own", () => open(own));
  onPress("choose", () => element("recording", HTMLInputElement).click());
  onPress("revert", revert);
  onPress("restore", restore);
  for (const format of file?.formats ?? []) {
    const onclick = () => downloadRendered(title(), format, transcript());
    const textContent = `Download ${format === "docx" ? "Word" : format.toUpperCase()}`;
    element("copy", HTMLElement).before(
      create("button", { id: `save-${format}`, textContent, onclick }),
    );
  }
  showOpened();
  if (file?.hasRecording) {
    fetch("levels").then(async (reply) =>
      reply.ok ? strip.show(await reply.json()) : player.askForRecording(await reply.text()),
    );
  }
  return save;
}

/** @param {string} id @param {(file: File) => unknown} action */
function whenChosen(id, action) {
  const input = element(id, HTMLInputElement);
  input.onchange = () => {
    const chosen = input.files?.[0];
    input.value = ""; // So that the same file can be chosen again.
    if (chosen) action(chosen);
  };
}
