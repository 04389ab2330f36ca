// Opens the page's transcript, with whatever was done to it before.
import { offerCommands } from "./commands.js";
import { CueBar } from "./cuebar.js";
import { element } from "./dom.js";
import { Drafts, keyOf } from "./drafts.js";
import { Editor } from "./editor.js";
import { caretAt } from "./edits.js";
import { offerFiles } from "./files.js";
import { followSpeech } from "./following.js";
import { resumed, workOf } from "./keeping.js";
import { Player } from "./player.js";
import { Strip } from "./strip.js";
import { leavePort, warnOfConflicts } from "./syncing.js";
import { setRules } from "./tokens.js";
import { takeTyping } from "./typing.js";
import { View } from "./view.js";

async function start() {
  const blank = /** @type {Element} */ (document.documentElement.cloneNode(true));
  /** @param {string} id */
  const embedded = (id) => element(id, HTMLScriptElement).text;
  setRules(JSON.parse(embedded("rules")));
  /** @type {PageData} */
  const data = JSON.parse(embedded("data"));
  const own = { title: data.title, json: embedded("transcript") };
  const pageKey = data.file?.id ?? `opened in ${keyOf(own)}`;
  const drafts = new Drafts();
  await drafts.connect();
  const work = data.file ? workOf(own) : await resumed(drafts, (await drafts.read(pageKey)) ?? own);

  const editor = new Editor(work.source, work.paragraphs);
  const [view, player] = [new View(editor), new Player()];
  const strip = new Strip(editor, player);
  takeTyping(editor, view);
  followSpeech(editor, view, player);
  const save = offerFiles({ data, blank, own, pageKey, work, drafts, editor, player, strip });
  offerCommands(editor, view, player, new CueBar(editor, view, player, strip), save);
  if (data.file) {
    await save();
    const passes = location.search && location.search !== `?${location.port}`;
    if (passes) await leavePort(drafts, data.file.id);
    if (data.file.detour) return location.replace(data.file.detour);
    history.replaceState(null, "", location.pathname);
  }
  view.root.contentEditable = "true";
  view.select(editor.selection, false);
  warnOfConflicts(editor.paragraphs);
  keepPlace(`place in ${pageKey}`, editor, view, player);
}

/** Through a reload. @param {string} key @param {Editor} editor @param {View} view @param {Player} player */
function keepPlace(key, editor, view, player) {
  try {
    const kept = JSON.parse(sessionStorage.getItem(key) ?? "null");
    addEventListener("pagehide", () => {
      const place = { caret: view.readSelection().from, time: player.time, scrollY };
      sessionStorage.setItem(key, JSON.stringify(place));
    });
    if (!kept) return;
    const { audio } = player;
    const seek = () => kept.time && player.seek(kept.time, false);
    if (audio.readyState) seek();
    else audio.addEventListener("loadedmetadata", seek, { once: true });
    if (kept.caret.offset <= editor.paragraphs[kept.caret.paragraph]?.text.length) {
      view.select(caretAt(kept.caret), false);
    }
    scrollTo(0, kept.scrollY);
  } catch {
    // A browser may refuse a page its storage.
  }
}

start();
