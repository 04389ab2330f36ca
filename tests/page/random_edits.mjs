// Seeded edits of the document model. Prints the transcript after each, and what is untouched.
import { readFileSync } from "node:fs";
import { Editor } from "../../mlx_speech/formats/page/editor.js";
import { comparePositions, givenTo, joined, textIn } from "../../mlx_speech/formats/page/edits.js";
import { readSource } from "../../mlx_speech/formats/page/source.js";
import { setRules } from "../../mlx_speech/formats/page/tokens.js";
import { transcriptOf } from "../../mlx_speech/formats/page/written.js";

const { transcript, rules, seeds, steps } = JSON.parse(readFileSync(0, "utf8"));
const TEXTS = [
  [""],
  [""],
  ["x"],
  [" "],
  ["so we "],
  [". And"],
  ["", ""],
  ["a", "b", "c"],
  ["好"],
  ["\n"],
];
setRules(rules);

function run(seed) {
  let state = seed + 1;
  const below = (count) => {
    state = (state * 48271) % 2147483647;
    return (state >> 4) % count;
  };
  const source = readSource(JSON.stringify(transcript));
  const editor = new Editor(source, source.paragraphs);
  const place = (paragraph) => ({
    paragraph,
    offset: below(editor.paragraphs[paragraph].text.length + 1),
  });
  const written = () => transcriptOf(source, editor.paragraphs);
  const versions = [];
  for (let step = 0; step < steps; step++) {
    const [index, kind] = [below(editor.paragraphs.length), below(10)];
    const from = place(index);
    const near = { ...from, offset: Math.max(0, from.offset - below(9)) };
    const far = place(Math.min(index + below(2), editor.paragraphs.length - 1));
    const ends = [from, kind < 5 ? near : kind < 6 ? far : from].sort(comparePositions);
    if (kind === 9)
      editor.become(givenTo(editor.paragraphs, "ABC"[below(3)], (_, n) => n === index));
    else if (kind === 8 && index) editor.change(joined(source, editor.paragraphs, index));
    else if (kind === 5 && below(2)) {
      const extent = { from: ends[0], to: ends[1] };
      editor.replace(extent, `${textIn(editor.paragraphs, extent)} y`.split("\n\n"));
    } else editor.replace({ from: ends[0], to: ends[1] }, TEXTS[below(TEXTS.length)]);
    const paragraphs = editor.paragraphs.map((each) => each.text);
    versions.push({ transcript: written(), paragraphs });
  }
  while (editor.canUndo) editor.undo();
  return { paragraphs: source.paragraphs.map((each) => each.text), versions, undone: written() };
}

console.log(JSON.stringify(Array.from({ length: seeds }, (_, seed) => run(seed))));
