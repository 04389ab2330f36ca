// Marks the word that is being said. The page keeps up with it only for someone who is reading it.
import { isInView, onPress, reveal } from "./dom.js";
import { extentIn } from "./edits.js";

const LINGER_SECONDS = 1;
const SEEK_SLACK_SECONDS = 0.005;

/**
 * @param {import("./editor.js").Editor} editor @param {import("./view.js").View} view
 * @param {import("./player.js").Player} player
 */
export function followSpeech(editor, view, player) {
  /** @type {Word | undefined} */
  let current;
  /** @type {"following" | "away" | "editing"} */
  let state = "following";
  let scrolledTo = scrollY;
  const button = onPress("follow", () => update(true));

  /** The last word to have begun. Speakers overlap, so any paragraph may have it. */
  function spoken() {
    const time = player.time + SEEK_SLACK_SECONDS;
    /** @type {Span & {word: Word, extent: Extent} | undefined} */
    let found;
    for (let paragraph = 0; paragraph < editor.paragraphs.length; paragraph++) {
      const words = editor.words(paragraph);
      /** @param {Word} each */
      const hasBegun = (each) => editor.timeIn(paragraph, each.start) <= time;
      const word = words[0] && hasBegun(words[0]) && words.findLast(hasBegun);
      if (!word) continue;
      const [start, end] = [word.start, word.end].map((each) => editor.timeIn(paragraph, each));
      if (start >= (found?.start ?? 0))
        found = { word, start, end, extent: extentIn(paragraph, word) };
    }
    return found;
  }

  /** @param {boolean} sought */
  function update(sought) {
    const found = spoken();
    if (sought) state = "following";
    else if (scrollY !== scrolledTo && state !== "editing" && found) {
      state = isInView(view.boxOf(found.extent)) ? "following" : "away";
    }
    const begun = current || player.time || sought;
    const marked = found && begun && player.time < found.end + LINGER_SECONDS ? found : undefined;
    if (marked?.word !== current || sought) {
      current = marked?.word;
      view.highlight("current", marked ? [marked.extent] : []);
      if (found && state === "following" && (sought || !player.audio.paused))
        reveal(view.boxOf(found.extent));
    }
    scrolledTo = scrollY;
    const idle = state === "following" || player.audio.paused;
    if (button.hidden !== idle) button.hidden = idle;
  }

  player.listen(update);
  editor.listen((edited) => {
    if (edited) state = "editing";
    current = undefined;
    update(false);
  });
  // Someone who has typed nothing yet, but is moving the caret, is editing too.
  view.root.addEventListener("keydown", (event) => {
    if (event.key.startsWith("Arrow")) state = "editing";
  });
}
