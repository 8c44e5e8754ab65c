// Joins the page to the host.

import * as chat from "./chat.js";
import { fill, find } from "./dom.js";
import { activity, Channels, showDrafts, showServers, whoHearsTheOperator } from "./panels.js";
import { Rpc } from "./rpc.js";
import { addNewer, addOlder } from "./turns.js";

/** Much changes with no trace, so the page also looks this often. */
const POLL_MS = 1000;
/** The least time between two looks, however busy the host is. */
const REST_MS = 150;

const main = find("main", HTMLElement);
const text = find("#text", HTMLTextAreaElement);
const [send, stop, pause] = ["#send", "#stop", "#pause"].map((selector) => find(selector, HTMLButtonElement));
const tabs = [...find("nav", HTMLElement).querySelectorAll("button")];
const isWide = matchMedia("(width > 50rem)");
const channels = new Channels(refresh);
const rpc = new Rpc(takeToken(), onState, (source, event) => (source === "chat" ? chat.show(event) : refresh()));
let [isRefreshing, isStale] = [false, false];

for (const tab of tabs) tab.onclick = () => open(tab.dataset.view ?? "chat");
isWide.onchange = () => open(main.dataset.view ?? "chat");
open("chat");
stop.onclick = () => enter("/stop");
find("#older", HTMLElement).onclick = () => addOlder(rpc).catch(complain);
find("form", HTMLFormElement).onsubmit = (event) => (event.preventDefault(), submit());
text.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  submit();
};
onhashchange = () => location.reload();
document.onvisibilitychange = refresh;
setInterval(refresh, POLL_MS);

/** Moves the token from the link to this tab's storage, so that it is in no screenshot or bookmark. */
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname);
  return sessionStorage.getItem("token") ?? "";
}

/** @param {import("./rpc.js").State} state */
function onState(state) {
  main.hidden = state === "refused";
  find("#refused", HTMLElement).hidden = !main.hidden;
  send.disabled = state !== "open";
  if (state === "open") {
    for (const method of ["chat.subscribe", "traces.subscribe"]) rpc.call(method).catch(complain);
    return refresh();
  }
  stop.disabled = pause.disabled = true;
  chat.dropUnfinished();
  announce(state === "lost" ? "Not connected. Trying again…" : "Refused.");
}

/** @param {string} view */
function open(view) {
  // A wide screen always has the chat, and one panel beside it.
  const panel = view === "chat" ? "turns" : view;
  main.dataset.view = view;
  for (const tab of tabs) tab.ariaCurrent = String(tab.dataset.view === (isWide.matches ? panel : view));
  for (const section of document.querySelectorAll(".panel")) section.toggleAttribute("hidden", section.id !== panel);
  refresh();
}

async function submit() {
  const line = text.value.trim();
  if (!line) return;
  text.value = "";
  if (!(await enter(line))) text.value ||= line;
}

/** Says whether the host took the line. @param {string} line */
async function enter(line) {
  try {
    const answer = await rpc.call("enter", { line });
    if (answer) chat.say("answer", answer);
    refresh();
    return true;
  } catch (error) {
    complain(error);
    return false;
  }
}

async function refresh() {
  isStale = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (isStale && rpc.isOpen && !document.hidden) {
    isStale = false;
    const { view } = main.dataset;
    const panel = view === "channels" ? channels.show(rpc) : view === "drafts" && showDrafts(rpc);
    await Promise.all([rpc.call("status").then(showStatus), addNewer(rpc), panel]).catch((error) => {
      if (rpc.isOpen) announce(error.message);
    });
    await new Promise((resolve) => setTimeout(resolve, REST_MS));
  }
  isRefreshing = false;
}

/** @param {import("./panels.js").Status} status */
function showStatus(status) {
  const { isPaused, agents, servers } = status;
  const down = servers.filter(({ isConnected }) => !isConnected).map(({ id }) => `${id} is not connected.`);
  const failing = new Set(agents.flatMap(({ trouble }) => trouble.map(({ model }) => `${model} is not answering.`)));
  announce([isPaused ? "Paused." : "", `${agents[0].name} is ${activity(agents[0])}.`, ...failing, ...down].join(" ").trim());
  fill("#audience", [new Text(whoHearsTheOperator(agents[0]))]);
  stop.disabled = !agents.some(({ turn }) => turn);
  Object.assign(pause, { disabled: false, textContent: isPaused ? "Resume" : "Pause" });
  pause.onclick = () => enter(isPaused ? "/resume" : "/pause");
  const drafts = agents.reduce((sum, { openDrafts }) => sum + openDrafts, 0);
  find("nav [data-view=drafts]", HTMLElement).textContent = drafts ? `Drafts (${drafts})` : "Drafts";
  showServers(status);
}

/** A screen reader says the line again whenever it is set. @param {string} words */
function announce(words) {
  const status = find("#status", HTMLElement);
  if (status.textContent !== words) status.textContent = words;
}

/** @param {unknown} error */
function complain(error) {
  chat.say("error", error instanceof Error ? error.message : String(error));
}
