// The conversation on the screen. Words only ever become text nodes, so markup stays text.

const log = /** @type {HTMLElement} */ (document.getElementById("log"));
const NEAR_END_PX = 80;

/** One message. */
export class Entry {
  #box = document.createElement("div");
  #words = this.#box.appendChild(document.createElement("p"));

  /** @param {"person" | "agent" | "notice"} kind */
  constructor(kind, text = "") {
    this.#box.className = kind;
    this.#words.dir = "auto";
    this.#words.textContent = text;
    append(log, this.#box);
    if (kind === "person") log.scrollTop = log.scrollHeight;
  }

  /** @param {string} text */
  add(text) {
    return append(this.#words, create("span", text));
  }

  /** @param {string} text */
  remark(text) {
    append(this.#box, create("small", text));
  }
}

/**
 * Strikes out what follows the first `heard` code units.
 * @param {HTMLElement} span
 * @param {number} heard
 */
export function strike(span, heard) {
  const text = span.textContent ?? "";
  span.className = "";
  span.replaceChildren(text.slice(0, heard), create("s", text.slice(heard)));
}

/** @param {string} tag @param {string} textContent */
function create(tag, textContent) {
  return Object.assign(document.createElement(tag), { textContent });
}

/**
 * Keeps the end in view, unless the person has scrolled away from it.
 * @param {HTMLElement} parent
 * @param {HTMLElement} child
 */
function append(parent, child) {
  const wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_END_PX;
  parent.append(child);
  if (wasAtEnd) log.scrollTop = log.scrollHeight;
  return child;
}
