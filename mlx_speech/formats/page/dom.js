// The transcript's text only ever reaches the page as text nodes and values.

/** @template {Element} T @param {string} id @param {new () => T} kind @returns {T} */
export function element(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new TypeError(`The page has no ${id}.`);
  return found;
}

/** @template {keyof HTMLElementTagNameMap} K @param {K} tag @param {Partial<HTMLElementTagNameMap[K]>} properties */
export function create(tag, properties = {}) {
  return Object.assign(document.createElement(tag), properties);
}

/** @param {string} id @param {() => unknown} action */
export function onPress(id, action) {
  const button = element(id, HTMLButtonElement);
  button.onclick = action;
  button.onmousedown = (event) => event.preventDefault(); // The caret stays where it is.
  return button;
}

/** @param {number} time */
export function clock(time) {
  const [hours, ...rest] = [time / 3600, (time / 60) % 60, time % 60].map(Math.floor);
  return (hours ? `${hours}:` : "") + rest.map((part) => String(part).padStart(2, "0")).join(":");
}

/** @param {number} time */
export function exactClock(time) {
  const ms = Math.round(1000 * time);
  return `${clock(ms / 1000)}.${String(ms % 1000).padStart(3, "0")}`;
}

/** @param {string} text @param {boolean} unsafe whether closing the page would lose work */
export function showStatus(text, unsafe = false) {
  const status = element("status", HTMLElement);
  if (status.textContent !== text) status.textContent = text;
  status.classList.toggle("unsafe", unsafe);
  window.onbeforeunload = unsafe ? (event) => event.preventDefault() : null;
}

/** @type {Map<string, number>} */
const hues = new Map();

/** @param {string} speaker @param {string} like whose colour a new name takes over */
export function hueOf(speaker, like = "") {
  const hue = hues.get(speaker) ?? (like ? hues.get(like) : null) ?? (215 + 137 * hues.size) % 360;
  hues.set(speaker, hue);
  return hue;
}

/** A line under the toolbar, until the next. @param {string} text @param {Record<string, () => unknown>} actions */
export function notify(text, actions = {}) {
  const notice = element("notice", HTMLElement);
  const buttons = Object.entries({ ...actions, Close: () => {} }).map(([textContent, action]) =>
    create("button", {
      textContent,
      onclick: () => {
        notice.replaceChildren();
        action();
      },
    }),
  );
  notice.replaceChildren(create("span", { textContent: text }), ...buttons);
}

function belowToolbar() {
  return Math.max(0, element("bar", HTMLElement).getBoundingClientRect().bottom);
}

/** Whether it is on the screen, and not under the toolbar. @param {DOMRect} box */
export function isInView(box) {
  return box.top >= belowToolbar() && box.bottom <= innerHeight;
}

/** @param {DOMRect} box */
export function reveal(box) {
  const top = belowToolbar();
  if (!isInView(box)) scrollBy(0, box.top - top - (innerHeight - top) / 3);
}
