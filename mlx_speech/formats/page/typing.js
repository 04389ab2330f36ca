// What the user types becomes a change to the document. The browser itself edits nothing.
import { caretAt, comparePositions, joined, textIn } from "./edits.js";

/** @param {import("./editor.js").Editor} editor @param {import("./view.js").View} view */
export function takeTyping(editor, view) {
  /** Where an input method is writing, which no page can prevent. @type {Position | null} */
  let composing = null;

  /** @param {Extent} extent @param {string} text */
  function insert({ from, to }, text, kind = "") {
    // A triple click selects up to the next paragraph's start, and does not mean to join the two.
    const above = to.paragraph - 1;
    const isWhole = !from.offset && editor.paragraphs[from.paragraph].text;
    const overshoots = (text || isWhole) && !to.offset && above >= from.paragraph;
    const end = overshoots
      ? { paragraph: above, offset: editor.paragraphs[above].text.length }
      : to;
    const clean = text.replace(/\r\n?/g, "\n").replace(/[^\P{Cc}\n\t]/gu, "");
    editor.replace({ from, to: end }, clean.split(/\n\s*\n/), kind);
  }

  /** @param {InputEvent} event @param {Extent} selection @param {Extent} target */
  function remove(event, selection, target) {
    const { paragraph, offset } = selection.from;
    const backwards = event.inputType.endsWith("Backward");
    if (comparePositions(selection.from, selection.to)) insert(selection, "");
    else if (offset === (backwards ? 0 : editor.paragraphs[paragraph].text.length)) {
      const second = backwards ? paragraph : paragraph + 1;
      if (second && editor.paragraphs[second])
        editor.change(joined(editor.source, editor.paragraphs, second));
    } else {
      const from = target.from.paragraph < paragraph ? { paragraph, offset: 0 } : target.from;
      const end = { paragraph, offset: editor.paragraphs[paragraph].text.length };
      editor.replace(
        { from, to: target.to.paragraph > paragraph ? end : target.to },
        [""],
        "deleting",
      );
    }
  }

  /** Take over what the browser has written in a paragraph. @param {Position} position */
  function adopt({ paragraph, offset }) {
    const [old, text] = [editor.paragraphs[paragraph].text, view.body(paragraph).textContent ?? ""];
    let [head, tail] = [0, 0];
    while (head < offset && old[head] === text[head]) head++;
    while (
      head + tail < Math.min(old.length, text.length) &&
      old.at(-1 - tail) === text.at(-1 - tail)
    )
      tail++;
    view.redraw(paragraph);
    view.select({
      from: { paragraph, offset: head },
      to: { paragraph, offset: old.length - tail },
    });
    insert(editor.selection, text.slice(head, text.length - tail), "typing");
  }

  view.root.addEventListener("beforeinput", (event) => {
    if (composing || !event.cancelable) return;
    event.preventDefault();
    const [selection, type] = [view.readSelection(), event.inputType];
    const target = event.getTargetRanges().map((range) => view.extentOf(range))[0] ?? selection;
    const text = event.data ?? event.dataTransfer?.getData("text/plain") ?? "";
    if (type === "historyUndo") editor.undo();
    else if (type === "historyRedo") editor.redo();
    else if (type === "insertParagraph") editor.replace(selection, ["", ""]);
    else if (type === "insertLineBreak") insert(selection, "\n");
    else if (type.startsWith("delete")) remove(event, selection, target);
    else if (type.startsWith("insert") && text) {
      // The spelling menu and a held key's accents replace what is not selected.
      const elsewhere =
        target.from.paragraph === target.to.paragraph && comparePositions(target.from, target.to);
      insert(elsewhere ? target : selection, text, type === "insertText" ? "typing" : "");
    }
  });
  view.root.addEventListener("input", () => composing || adopt(view.readSelection().from));
  view.root.addEventListener("compositionstart", () => {
    const selection = view.readSelection();
    if (selection.from.paragraph !== selection.to.paragraph) editor.replace(selection, [""]);
    composing = editor.selection.from;
  });
  view.root.addEventListener("compositionend", () => {
    if (composing) adopt(composing);
    composing = null;
  });

  // The clipboard gets the words, without the names and times beside them.
  for (const type of /** @type {const} */ (["copy", "cut"])) {
    view.root.addEventListener(type, (event) => {
      const text = textIn(editor.paragraphs, view.readSelection());
      if (!text) return;
      event.preventDefault();
      event.clipboardData?.setData("text/plain", text);
      if (type === "cut") editor.replace(editor.selection, [""]);
    });
  }
  view.root.addEventListener("paste", (event) => {
    event.preventDefault();
    const text = event.clipboardData?.getData("text/plain");
    if (text) insert(view.readSelection(), text);
  });
  view.root.addEventListener("dragstart", (event) => event.preventDefault());
  view.root.addEventListener("keydown", (event) => crossMargin(event, editor, view));
}

/**
 * Browsers stop the caret at the margin between two paragraphs, or lose it there.
 * @param {KeyboardEvent} event @param {import("./editor.js").Editor} editor @param {import("./view.js").View} view
 */
function crossMargin(event, editor, view) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const selection = getSelection();
  if (!step || !selection?.focusNode || event.metaKey || event.isComposing) return;
  if (!selection.isCollapsed && !event.shiftKey) return;
  const { paragraph, offset } = view.positionOf(selection.focusNode, selection.focusOffset);
  const forwards = step > 0 !== view.body(paragraph).matches(":dir(rtl)");
  if (offset !== (forwards ? editor.paragraphs[paragraph].text.length : 0)) return;
  event.preventDefault();
  const next = paragraph + (forwards ? 1 : -1);
  if (!editor.paragraphs[next]) return;
  const { anchorNode, anchorOffset } = selection;
  view.select(
    caretAt({ paragraph: next, offset: forwards ? 0 : editor.paragraphs[next].text.length }),
  );
  if (event.shiftKey && anchorNode) {
    selection.setBaseAndExtent(
      anchorNode,
      anchorOffset,
      selection.focusNode,
      selection.focusOffset,
    );
  }
}
