// The keys, the toolbar, and what a click in the text does.
import { element, notify, onPress } from "./dom.js";
import { caretAt, withItalics } from "./edits.js";
import { Finder, selectDoubtful } from "./finder.js";
import { askSpeaker } from "./speakers.js";

const IS_MAC = /Mac|iPad|iPhone/.test(navigator.platform);

/**
 * @param {import("./editor.js").Editor} editor @param {import("./view.js").View} view
 * @param {import("./player.js").Player} player @param {import("./cuebar.js").CueBar} cueBar
 * @param {() => unknown} save
 */
export function offerCommands(editor, view, player, cueBar, save) {
  const finder = new Finder(editor, view);
  const help = element("help", HTMLDialogElement);
  const menu = element("menu", HTMLDetailsElement);

  const speaker = () => askSpeaker(editor, view, view.readSelection());

  function italics() {
    const selection = view.readSelection();
    if (!editor.hasCues) return notify("Only subtitles have italics.");
    editor.change({
      paragraphs: withItalics(editor.source, editor.paragraphs, selection),
      selection,
    });
  }

  /** @param {number} direction */
  function doubtful(direction) {
    const time = selectDoubtful(editor, view, direction);
    if (time !== undefined) player.seek(time);
  }

  function playFromCaret() {
    const time = timeAt(editor, view.readSelection().from);
    if (time !== undefined) player.seek(time, false);
    player.play();
  }

  function selectAll() {
    const paragraph = editor.paragraphs.length - 1;
    const to = { paragraph, offset: editor.paragraphs[paragraph].text.length };
    view.select({ from: { paragraph: 0, offset: 0 }, to }, false);
  }

  /** @param {"undo" | "redo"} step */
  function travel(step) {
    if (document.activeElement?.matches("#start, #end")) view.select();
    editor[step]();
    if (!view.hasFocus) view.reveal(editor.selection.to);
  }

  // A Mac's function keys need fn, so each of oTranscribe's has a twin with Ctrl.
  /** @type {Record<string, () => unknown>} */
  const anywhere = {
    Escape: () => player.toggle(),
    F1: () => player.skip(-1),
    F2: () => player.skip(1),
    F3: () => player.changeSpeed(-1),
    F4: () => player.changeSpeed(1),
    "Ctrl+Comma": () => player.skip(-1),
    "Ctrl+Period": () => player.skip(1),
    "Ctrl+Shift+Comma": () => player.changeSpeed(-1),
    "Ctrl+Shift+Period": () => player.changeSpeed(1),
    "Ctrl+BracketLeft": () => cueBar.takePlayhead("start"),
    "Ctrl+BracketRight": () => cueBar.takePlayhead("end"),
    "Ctrl+Shift+BracketLeft": () => cueBar.focus("start"),
    "Ctrl+Shift+BracketRight": () => cueBar.focus("end"),
    "Mod+Enter": playFromCaret,
    "Mod+j": () => doubtful(1),
    "Mod+Shift+j": () => doubtful(-1),
    "Mod+k": speaker,
    "Mod+f": () => finder.open(),
    "Mod+g": () => finder.step(1),
    "Mod+Shift+g": () => finder.step(-1),
    "Mod+s": save,
    "Mod+/": () => help.showModal(),
  };
  /** A field has its own. @type {Record<string, () => unknown>} */
  const outsideFields = {
    "Mod+a": selectAll,
    "Mod+i": italics,
    "Mod+z": () => travel("undo"),
    "Mod+Shift+z": () => travel("redo"),
    "Mod+y": () => travel("redo"),
  };
  addEventListener("keydown", (event) => {
    if (
      event.defaultPrevented ||
      event.isComposing ||
      event.altKey ||
      document.querySelector("dialog[open]")
    )
      return;
    if (event.key === "Escape" && menu.open) {
      menu.open = false;
      return;
    }
    const isText = event.target instanceof HTMLInputElement && event.target.type === "text";
    const inField = isText && !(event.key === "z" && event.target.matches("#start, #end"));
    const command = namesOf(event)
      .map((name) => anywhere[name] ?? (inField ? null : outsideFields[name]))
      .find(Boolean);
    if (!command) return;
    event.preventDefault();
    command();
  });

  const [undo, redo] = [
    onPress("undo", () => travel("undo")),
    onPress("redo", () => travel("redo")),
  ];
  editor.listen(() => {
    [undo.disabled, redo.disabled] = [!editor.canUndo, !editor.canRedo];
  });
  onPress("find", () => finder.open());
  onPress("doubtful", () => doubtful(1));
  onPress("speaker", speaker);
  onPress("keys", () => help.showModal());
  addEventListener("click", (event) => {
    if (!(event.target instanceof Element && event.target.closest("summary"))) menu.open = false;
  });
  if (!IS_MAC)
    for (const key of document.querySelectorAll("kbd"))
      key.textContent = key.textContent.replace("⌘", "Ctrl+");
  takeClicks(editor, view, player, cueBar);
}

/** Those that a key may have in the tables above. @param {KeyboardEvent} event */
function namesOf({ key, code, ctrlKey, metaKey, shiftKey }) {
  const shift = shiftKey ? "Shift+" : "";
  // In a layout with another alphabet, a letter goes by its place.
  const letter = /^[^ -~]$/.test(key) ? code.replace("Key", "") : key;
  const name = letter.length === 1 ? letter.toLowerCase() : letter;
  if (!(ctrlKey || metaKey)) return [shift + name];
  const withMod =
    metaKey || !IS_MAC ? [`Mod+${shift}${name}`, ...(name === "/" ? ["Mod+/"] : [])] : [];
  return ctrlKey ? [`Ctrl+${shift}${code}`, ...withMod] : withMod;
}

/**
 * A click on a word goes there. With Alt, or on a time, it plays from there and leaves the caret.
 * @param {import("./editor.js").Editor} editor @param {import("./view.js").View} view
 * @param {import("./player.js").Player} player @param {import("./cuebar.js").CueBar} cueBar
 */
function takeClicks(editor, view, player, cueBar) {
  view.root.onmousedown = (event) => {
    if (event.altKey || event.target instanceof HTMLButtonElement) event.preventDefault();
  };
  view.root.onclick = (event) => {
    const { target } = event;
    if (target instanceof HTMLButtonElement && !target.matches(".time")) {
      const caret = caretAt(view.positionOf(target, 0));
      if (target.matches(".speaker")) return askSpeaker(editor, view, caret);
      view.select(caret, false);
      return cueBar.focus("end");
    }
    const isTime = target instanceof HTMLButtonElement;
    const start = isTime ? Number(target.value) : timeAt(editor, view.positionUnder(event));
    if (start === undefined || event.shiftKey) return;
    const listens = isTime || event.altKey;
    player.seek(start, !listens);
    if (listens) player.play();
  };
}

/** @param {import("./editor.js").Editor} editor @param {Position | null} position */
function timeAt(editor, position) {
  if (!position) return undefined;
  const words = editor.words(position.paragraph);
  const word = words.findLast((each) => each.from <= position.offset) ?? words.at(0);
  return word && editor.timeIn(position.paragraph, word.start);
}
