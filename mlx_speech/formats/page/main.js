// Opens the page's transcript, with whatever was done to it before.
import { offerCommands } from "./commands.js";
import { element } from "./dom.js";
import { Drafts, keyOf } from "./drafts.js";
import { Editor } from "./editor.js";
import { offerFiles } from "./files.js";
import { followSpeech } from "./following.js";
import { resumed } from "./keeping.js";
import { Player } from "./player.js";
import { Strip } from "./strip.js";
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
  const other = await drafts.read(pageKey);
  let work = await resumed(drafts, other ?? own);
  if (data.file && other && !work.draft) work = await resumed(drafts, own);

  const editor = new Editor(work.source, work.paragraphs);
  const [view, player] = [new View(editor), new Player()];
  const strip = new Strip(editor, player);
  takeTyping(editor, view);
  followSpeech(editor, view, player);
  const save = offerFiles({ data, blank, own, pageKey, work, drafts, editor, player, strip });
  offerCommands(editor, view, player, save);
  view.root.contentEditable = "true";
  view.select(editor.selection, false);
}

start();
