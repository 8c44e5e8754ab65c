// The conversation between the operator and the agent.

import { element, find } from "./dom.js";

/** @typedef {{type: string, agent: string, text: string}} ChatEvent */
/** @typedef {"operator" | "agent" | "answer" | "error"} Kind */

const MOST_LINES = 500;
const log = find("#log", HTMLElement);

/** Each agent's response that is being written. @type {Map<string, HTMLElement>} */
const writing = new Map();
/** What each agent was seen to write and has not yet been given as a reply, without white space. @type {Map<string, string>} */
const streamed = new Map();
let isFollowing = false;
let isAtEnd = true;

/** @param {Kind} kind @param {string} text */
export function say(kind, text) {
  const line = element("p", kind, text);
  follow(() => log.append(line));
  if (log.childElementCount > MOST_LINES) log.firstElementChild?.remove();
  if (kind !== "agent") isAtEnd = true;
  return line;
}

/** @param {ChatEvent} event */
export function show({ type, agent, text }) {
  const line = writing.get(agent);
  if (type === "message") say("operator", text);
  if (type === "writing") {
    const growing = line ?? say("agent", "");
    writing.set(agent, Object.assign(growing, { ariaBusy: "true" }));
    follow(() => growing.append(text));
  }
  if (type === "finished" && line) {
    const whole = (line.textContent ?? "").trim();
    Object.assign(line, { ariaBusy: null, textContent: whole, hidden: !whole });
    streamed.set(agent, (streamed.get(agent) ?? "") + squeeze(whole));
    writing.delete(agent);
  }
  if (type === "discarded" && line) {
    line.replaceWith(element("p", "error", "A reply was discarded before it was whole."));
    writing.delete(agent);
  }
  if (type === "reply") {
    const seen = streamed.get(agent) ?? "";
    const at = seen.indexOf(squeeze(text));
    streamed.set(agent, at < 0 ? "" : seen.slice(at + squeeze(text).length));
    if (at < 0) say("agent", text);
  }
}

/** The rest of a response is missed while the connection is down. */
export function dropUnfinished() {
  for (const line of writing.values()) line.remove();
  writing.clear();
  streamed.clear();
}

/** Brings back what the console showed in these turns. @param {import("./turns.js").Turn[]} turns Newest first. */
export function recall(turns) {
  for (const { causes, prompt, speech } of turns) {
    const isAsked = causes[0].reason === "message" && causes[0].source.module?.name === "console";
    const replies = speech.filter((piece) => piece.shown_in.includes("console"));
    log.prepend(...replies.map(({ text }) => element("p", "agent", text)));
    if (isAsked && prompt) log.prepend(element("p", "operator", prompt.text));
  }
  log.scrollTop = log.scrollHeight;
}

/** Keeps the newest words in view, unless the operator has scrolled back. @param {() => void} change */
function follow(change) {
  // Measuring lays the text out, so it is done once a frame and not for each fragment.
  if (!isFollowing) {
    isFollowing = true;
    isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    requestAnimationFrame(() => {
      isFollowing = false;
      if (isAtEnd) log.scrollTop = log.scrollHeight;
    });
  }
  change();
}

/** Routing trims and joins what the model wrote. @param {string} text */
const squeeze = (text) => text.replaceAll(/\s/g, "");
