// Asks who speaks in some paragraphs: another speaker, a new one, or this one by another name.
import { create, element, hueOf } from "./dom.js";
import { caretAt, comparePositions, givenTo, setApart } from "./edits.js";

/**
 * @param {import("./editor.js").Editor} editor @param {import("./view.js").View} view
 * @param {Extent} extent a caret stands for its paragraph
 */
export function askSpeaker(editor, view, extent) {
  const whole = {
    paragraphs: editor.paragraphs,
    first: extent.from.paragraph,
    last: extent.to.paragraph,
  };
  const isCaret = !comparePositions(extent.from, extent.to);
  const { paragraphs, first, last } = isCaret
    ? whole
    : setApart(editor.source, editor.paragraphs, extent);
  const isPart = paragraphs !== editor.paragraphs;
  const dialog = element("speaker-dialog", HTMLDialogElement);
  const field = element("name", HTMLInputElement);
  const [here, everywhere] = ["here", "everywhere"].map((id) => element(id, HTMLButtonElement));
  const old = paragraphs[first].speaker;
  const names = [...new Set(editor.paragraphs.map((each) => each.speaker))].filter(Boolean);
  const typed = () => {
    const name = field.value.trim().replace(/\s+/g, " ");
    const known = names.find((each) => each !== old && each.toLowerCase() === name.toLowerCase());
    return known ?? name;
  };
  /** Enter never merges two speakers: a name that is in use takes these paragraphs alone. */
  const usual = () => (old && !isPart && typed() && !names.includes(typed()) ? everywhere : here);

  /** @param {string} name @param {boolean} all */
  function give(name, all) {
    hueOf(name, all ? old : "");
    const given = givenTo(all ? editor.paragraphs : paragraphs, name, (each, n) =>
      all ? each.speaker === old : n >= first && n <= last,
    );
    if (isPart && !all && name !== old) {
      editor.change({ paragraphs: given, selection: caretAt({ paragraph: first, offset: 0 }) });
    } else if (name !== old || (!all && given.some((each, n) => each !== paragraphs[n]))) {
      editor.become(given);
    }
    close();
  }

  function close() {
    dialog.close();
    view.select(editor.selection, false);
  }

  field.value = old;
  field.oninput = () => {
    const which = first === last ? "This paragraph" : "These paragraphs";
    here.textContent = isPart ? "The selection" : which;
    const merges = typed() !== old && names.includes(typed());
    everywhere.textContent = old
      ? `${merges ? "Merge" : "Rename"} everywhere`
      : "All without a speaker";
    for (const button of [here, everywhere]) button.classList.toggle("usual", button === usual());
  };
  field.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    usual().click();
  };
  here.onclick = () => give(typed(), false);
  everywhere.onclick = () => give(typed(), true);
  element("cancel", HTMLButtonElement).onclick = close;
  const others = names
    .filter((name) => name !== old)
    .map((name) => {
      const button = create("button", {
        className: "speaker",
        textContent: name,
        onclick: () => give(name, false),
      });
      button.style.setProperty("--hue", String(hueOf(name)));
      return button;
    });
  element("others", HTMLElement).replaceChildren(...others);
  field.dispatchEvent(new Event("input"));
  dialog.showModal();
  field.select();
}
