// Finished turns: when each thing happened, and where each word went.

import { recall } from "./chat.js";
import { element, facts, find, heardBy, plain, tag } from "./dom.js";

/**
 * @typedef {object} Speech
 * @property {string} text
 * @property {string} fate
 * @property {{name: string} | null} destination
 * @property {string | null} reason
 * @property {string | null} draft
 * @property {string[]} shown_in
 *
 * @typedef {object} Turn
 * @property {number} number
 * @property {string} agent
 * @property {string} audience
 * @property {{reason: string, source: {module?: {name: string}}}[]} causes
 * @property {{author: string | null, text: string} | null} prompt
 * @property {Speech[]} speech
 * @property {string[]} tools
 * @property {string | null} receipt
 * @property {{how: string, reason?: string}} ending
 * @property {{input_tokens: number, output_tokens: number}} usage
 * @property {{message: string} & Record<string, string | null>} timings
 */

const PAGE = 20;
const MOST_TURNS = 200;
const STEPS = ["message", "request", "first_token", "first_chunk", "publish", "answer", "receipt"];
const TROUBLE = ["failed", "unknown", "held", "bounced", "no_channel", "abandoned", "cut_off", "interrupted"];

const list = find("#turn-list", HTMLElement);
const older = find("#older", HTMLButtonElement);
/** @type {number | undefined} */
let newest;

/** Adds the turns that have ended since the last call. @param {import("./rpc.js").Rpc} rpc */
export async function addNewer(rpc) {
  /** @type {Turn[]} */
  const turns = await rpc.call("turns", { limit: PAGE, after: newest });
  if (newest === undefined) recall(turns);
  newest = turns[0]?.number ?? newest ?? 0;
  if (!turns.length) return;
  // A full page may not reach back to those that are shown.
  if (turns.length === PAGE) list.replaceChildren();
  list.querySelector(".latest")?.removeAttribute("open");
  list.prepend(...turns.map(card));
  const latest = find("#turn-list > details", HTMLDetailsElement);
  Object.assign(latest, { open: true, onclick: () => latest.classList.remove("latest") }).classList.add("latest");
  while (list.childElementCount > MOST_TURNS) list.lastElementChild?.remove();
  older.hidden = list.childElementCount < PAGE;
}

/** @param {import("./rpc.js").Rpc} rpc */
export async function addOlder(rpc) {
  const last = find("#turn-list > :last-child", HTMLElement);
  /** @type {Turn[]} */
  const turns = await rpc.call("turns", { limit: PAGE, before: Number(last.dataset.number) });
  if (last === list.lastElementChild) list.append(...turns.map(card));
  older.hidden = turns.length < PAGE;
}

/** @param {Turn} turn */
function card({ number, agent, audience, causes, prompt, speech, tools, receipt, ending, usage, timings }) {
  const title = prompt?.author ? `${prompt.author}: ${prompt.text}` : plain(causes[0].reason);
  const outcomes = new Set(speech.map(outcome));
  if (TROUBLE.includes(ending.how)) outcomes.add(ending.how);
  const worst = [...outcomes].findLast((name) => TROUBLE.includes(name)) ?? [...outcomes][0] ?? "said nothing";
  const made = element(
    "details",
    "card",
    element("summary", "row", element("bdi", "title", title), audience !== "shared" && tag("private"), badge(worst)),
    timeline(timings),
    ...speech.map(piece),
    ending.reason && element("p", "error", ending.reason),
    receipt && facts(`Receipt: ${receipt}`),
    facts(
      agent,
      heardBy(audience),
      new Date(timings.message).toLocaleString(),
      `${usage.input_tokens} tokens in, ${usage.output_tokens} out`,
      [...new Set(tools)].join(", "),
    ),
  );
  made.dataset.number = String(number);
  return made;
}

/** A row for each step, whose bar is the wait since the step before. @param {Turn["timings"]} timings */
function timeline(timings) {
  const start = Date.parse(timings.message);
  const steps = STEPS.flatMap((name) => (timings[name] ? [{ name, at: Date.parse(timings[name]) - start }] : []));
  steps.sort((a, b) => a.at - b.at);
  const whole = Math.max(1, ...steps.map(({ at }) => at));
  const rows = steps.map(({ name, at }, index) => {
    const from = steps[index - 1]?.at ?? at;
    const bar = element("span", "bar");
    Object.assign(bar.style, { marginInlineStart: `${(100 * from) / whole}%`, width: `${(100 * (at - from)) / whole}%` });
    const time = at < 1000 ? `${at} ms` : `${(at / 1000).toFixed(at < 60_000 ? 2 : 0)} s`;
    return element("li", "", element("span", "", plain(name)), element("span", "track", bar), element("span", "", time));
  });
  return Object.assign(element("ol", "timeline", ...rows), { ariaLabel: "Time since the message" });
}

/** @param {Speech} speech */
function piece(speech) {
  const { text, destination, reason, draft, shown_in } = speech;
  const shown = shown_in.length > 0 && `shown in ${shown_in.join(", ")}`;
  const where = facts(destination && `to ${destination.name}`, shown, draft && `draft ${draft}`, outcome(speech) !== "shown" && reason);
  return element("div", "speech", element("p", "words", text), element("p", "row", where, badge(outcome(speech))));
}

/** @param {Speech} speech */
function outcome({ fate, shown_in }) {
  return fate === "no_channel" && shown_in.length ? "shown" : fate;
}

/** @param {string} name */
function badge(name) {
  return tag(plain(name), TROUBLE.includes(name) ? "bad" : ["delivered", "shown"].includes(name) ? "good" : "");
}
