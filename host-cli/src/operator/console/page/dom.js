// Builds the page. Strings only ever become text nodes, so nothing from a channel or a model can be markup.

/**
 * @template {keyof HTMLElementTagNameMap} Name
 * @param {Name} name
 * @param {string} className
 * @param {(Node | string | null | undefined | false)[]} children Those that are empty are left out.
 */
export function element(name, className, ...children) {
  const made = Object.assign(document.createElement(name), { className });
  for (const child of children) if (child) made.append(child);
  return made;
}

/** @param {string} text @param {"good" | "bad" | ""} tone */
export const tag = (text, tone = "") => element("span", `tag ${tone}`, text);

/** A small line of facts. @param {(string | null | undefined | false | 0)[]} parts */
export const facts = (...parts) => element("small", "", parts.filter(Boolean).join(" · "));

/** Who may hear some words. @param {string} audience */
export const heardBy = (audience) => (audience === "shared" ? "shared" : `private to ${audience}`);

/** One of the API's names, as words. @param {string} name */
export const plain = (name) => name.replaceAll(/[_-]/g, " ");

/**
 * @template {HTMLElement} T
 * @param {string} selector
 * @param {new () => T} type
 */
export function find(selector, type) {
  const found = document.querySelector(selector);
  if (found instanceof type) return found;
  throw new Error(`the page has no ${selector}`);
}

/** Leaves what is there alone if nothing changed, so that a selection survives. @param {string} selector @param {Node[]} children */
export function fill(selector, children) {
  const parent = find(selector, HTMLElement);
  const isSame = children.length === parent.childNodes.length && children.every((child, at) => child.isEqualNode(parent.childNodes[at]));
  if (!isSame) parent.replaceChildren(...children);
}
