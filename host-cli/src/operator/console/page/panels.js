// Agents, servers, channels and drafts.

import { element, facts, fill, find, heardBy, plain, tag } from "./dom.js";

/**
 * @typedef {{server: string, channel: string}} ChannelId
 * @typedef {ChannelId & {label: string, direction: string | null, desired: string, isOpen: boolean}} Channel
 * @typedef {{agent: string, audience: string, id: string, text: string, reason: string, state: string, destination: ChannelId | null}} Draft
 * @typedef {{id: string, isConnected: boolean, tools: number, granted: string[]}} Server
 * @typedef {{model: string, cause: string, nextTry: string}} Trouble
 * @typedef {{name: string, model: string, routing: string, turn: string | null, asleepUntil: string | null, waiting: number, parked: number, openDrafts: number, operatorAudience: string, trouble: Trouble[]}} Agent
 * @typedef {{isPaused: boolean, agents: Agent[], servers: Server[]}} Status
 */

const PAGE = 50;
const MOST_CARDS = 200;
const DIRECTIONS = new Map([["inbound", "inbound only"], ["outbound", "outbound only"], ["bidirectional", "both ways"]]);

/** @param {Agent} agent */
export function activity({ turn, asleepUntil, parked }) {
  return turn ? "in a turn" : asleepUntil ? "asleep" : parked ? "stuck" : "idle";
}

/** @param {Agent} agent */
export function whoHearsTheOperator({ name, operatorAudience }) {
  return operatorAudience === "shared"
    ? `What you say to ${name} is shared with all of its conversations.`
    : `What you say to ${name} stays in the private audience ${operatorAudience}.`;
}

/** @param {Status} status */
export function showServers({ agents, servers }) {
  fill("#agent-list", agents.slice(0, MOST_CARDS).map((agent) => {
    const { name, model, routing, waiting, parked, trouble } = agent;
    const about = facts("agent", model, `${routing} routing`, waiting && `${waiting} waiting`, parked && `${parked} parked`);
    return card(name, [tag(activity(agent), parked ? "bad" : "")], about, ...trouble.map(notAnswering));
  }));
  fill("#server-list", servers.map(({ id, isConnected, tools, granted }) => {
    const health = isConnected ? tag("connected", "good") : tag("not connected", "bad");
    return card(id, [health], facts("server", `tools: ${tools}`, `granted: ${granted.join(", ") || "nothing"}`));
  }));
}

/** @param {import("./rpc.js").Rpc} rpc */
export async function showDrafts(rpc) {
  /** @type {Draft[]} */
  const drafts = await rpc.call("drafts");
  fill("#draft-list", drafts.slice(0, MOST_CARDS).map(({ agent, audience, id, text, reason, state, destination }) => {
    const about = facts(agent, heardBy(audience), plain(reason), destination && `for ${destination.server}:${destination.channel}`);
    return card(id, [tag(state, "bad")], element("p", "words", text), about);
  }));
}

/** The channel list, a page at a time. */
export class Channels {
  /** What each page up to the present one comes after. @type {ChannelId[]} */
  #path = [];
  #filter = find("#filter", HTMLInputElement);
  #previous = find("#previous", HTMLButtonElement);
  #next = find("#next", HTMLButtonElement);
  #refresh;

  /** @param {() => void} refresh */
  constructor(refresh) {
    this.#refresh = refresh;
    this.#filter.oninput = () => this.#go([]);
    this.#previous.onclick = () => this.#go(this.#path.slice(0, -1));
  }

  /** @param {import("./rpc.js").Rpc} rpc */
  async show(rpc) {
    const path = this.#path;
    /** @type {{channels: Channel[], total: number, next: ChannelId | null}} */
    const { channels, total, next } = await rpc.call("channels", { filter: this.#filter.value, after: path.at(-1), limit: PAGE });
    fill("#channel-list", channels.map(({ server, channel, label, direction, desired, isOpen }) => {
      const state = desired === "open" && !isOpen ? tag("not yet open", "bad") : tag(plain(desired), isOpen ? "good" : "");
      return card(label, [tag(DIRECTIONS.get(direction ?? "") ?? "direction undeclared"), state], facts(`${server}:${channel}`));
    }));
    const before = path.length * PAGE;
    find("#count", HTMLElement).textContent = channels.length ? `${before + 1} to ${before + channels.length} of ${total}` : "";
    this.#previous.disabled = !path.length;
    this.#next.disabled = !next;
    this.#next.onclick = () => next && this.#go([...path, next]);
  }

  /** @param {ChannelId[]} path */
  #go(path) {
    this.#path = path;
    this.#refresh();
  }
}

/** @param {Trouble} trouble */
function notAnswering({ model, cause, nextTry }) {
  return element("p", "error", `${model} is not answering: ${cause}. The next try is at ${new Date(nextTry).toLocaleTimeString()}.`);
}

/** @param {string} title @param {Node[]} tags @param {Node[]} body */
function card(title, tags, ...body) {
  return element("article", "card", element("div", "row", element("h2", "", title), ...tags), ...body);
}
