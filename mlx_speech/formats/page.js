"use strict";
// The transcript's text only ever reaches the page as text nodes and values.
const data = JSON.parse(document.getElementById("data").textContent);
const { segments } = data.transcript;
const player = document.querySelector("audio");
const DOUBTFUL = 0.5;
const LINGER_SECONDS = 1;

const words = [];
const speakers = new Map();
const edited = new Map();
let current = null;
let unsaved = false;

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function clock(time) {
  const [hours, ...rest] = [time / 3600, (time / 60) % 60, time % 60].map(Math.floor);
  return (hours ? `${hours}:` : "") + rest.map((part) => String(part).padStart(2, "0")).join(":");
}

function addSpeaker(parent, label) {
  if (!speakers.has(label)) speakers.set(label, { name: label, hue: 255 + 137 * speakers.size, fields: [] });
  const speaker = speakers.get(label);
  const field = Object.assign(add(parent, "input", "speaker"), { value: label, ariaLabel: "Speaker" });
  field.style.setProperty("--hue", speaker.hue);
  speaker.fields.push(field);
  field.oninput = () => {
    speaker.name = field.value.trim() || label;
    for (const other of speaker.fields) if (other !== field) other.value = speaker.name;
    unsaved = true;
  };
}

function addSegment(parent, index) {
  // The space stays outside, where no edit can take it.
  parent.append(segments[index].text.match(/^\s*/)[0]);
  const element = Object.assign(add(parent, "span", "segment"), { contentEditable: "plaintext-only" });
  for (const [text, start, end, probability] of data.words[index]) {
    if (element.firstChild) element.append(text.match(/^\s*/)[0]);
    const span = add(element, "span", probability < DOUBTFUL ? "word doubtful" : "word", text.trim());
    span.onclick = () => seek(start);
    words.push({ start, end, span });
  }
  element.onkeydown = (event) => event.key !== "Enter" || event.isComposing;
  element.oninput = () => {
    edited.set(index, element);
    unsaved = true;
  };
}

function seek(time) {
  player.currentTime = time;
  follow();
}

function follow() {
  const time = player.currentTime + 0.005; // A seek can land a little short.
  let [low, high] = [0, words.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (words[middle].start <= time) low = middle + 1;
    else high = middle;
  }
  const spoken = low && time < words[low - 1].end + LINGER_SECONDS ? words[low - 1].span : null;
  if (spoken === current) return;
  const wasInView = !current || current.getBoundingClientRect().bottom < innerHeight && current.getBoundingClientRect().top > 0;
  current?.classList.remove("current");
  spoken?.classList.add("current");
  current = spoken;
  // A reader who has scrolled away is left there, until they seek.
  if (wasInView || player.seeking) spoken?.scrollIntoView({ block: "nearest" });
}

function followWhilePlaying() {
  follow();
  if (!player.paused) requestAnimationFrame(followWhilePlaying);
}

// Words keep their old text and times. Reading the file brings them into line with their segment.
function save() {
  const saved = structuredClone(data.transcript);
  saved.segments.forEach((segment, index) => {
    if (edited.has(index)) {
      segment.text = segment.text.match(/^\s*/)[0] + edited.get(index).textContent.trim();
    }
    const name = speakers.get(segment.speaker)?.name;
    if (name) for (const each of [segment, ...(segment.words ?? [])]) each.speaker = name;
  });
  saved.text = saved.segments.map((segment) => segment.text).join("").trim();
  const file = new Blob([JSON.stringify(saved)], { type: "application/json" });
  const link = document.createElement("a");
  Object.assign(link, { href: URL.createObjectURL(file), download: `${document.title}.json` }).click();
  unsaved = false;
}

function askForRecording(needed) {
  document.getElementById("missing").hidden = !needed;
  player.style.display = needed ? "none" : "";
}

for (const indices of data.paragraphs) {
  const { speaker, start, language } = segments[indices[0]];
  const section = add(document.querySelector("main"), "section");
  const margin = add(section, "div");
  if (speaker) addSpeaker(margin, speaker);
  add(margin, "button", "time", clock(start)).onclick = () => seek(start);
  const text = Object.assign(add(section, "p"), { dir: "auto", lang: language ?? "" });
  for (const index of indices) addSegment(text, index);
}
words.sort((a, b) => a.start - b.start);

player.onplay = followWhilePlaying;
player.onseeking = player.ontimeupdate = follow;
player.onerror = () => askForRecording(true);
if (data.audio) player.src = data.audio;
else askForRecording(true);
document.querySelector("#missing input").onchange = (event) => {
  player.src = URL.createObjectURL(event.target.files[0]);
  askForRecording(false);
};
document.getElementById("save").onclick = save;
onbeforeunload = (event) => { if (unsaved) event.preventDefault(); };
onkeydown = (event) => {
  if (event.key === "Escape") player.paused ? player.play() : player.pause();
  else if (event.key === "s" && (event.metaKey || event.ctrlKey)) save();
  else return;
  event.preventDefault();
};
