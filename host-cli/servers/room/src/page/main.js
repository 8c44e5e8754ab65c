// Joins the controls, the voice and the ear to the room.

import { Ear } from "./ear.js";
import { Entry } from "./log.js";
import { Voice } from "./voice.js";

/**
 * @typedef {{type: "welcome", hasSpeaker: boolean} | {type: "replaced"} | {type: "notice" | "post", text: string}
 *   | {type: "aloud", text: string | null} | {type: "finished" | "silence", utterance: number}
 *   | ({type: "sentence"} & import("./voice.js").Sentence)} Update
 */

const element = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const control = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (element(id));
const [input, aloudBox, listenButton, sendButton] = ["text", "aloud", "listen", "send"].map(control);

/** @type {Map<number, {entry: Entry, isCut: boolean}>} By utterance. */
const replies = new Map();
/** @type {import("./voice.js").Heard | undefined} Where the person cut in, until a message carries it. */
let heard;
/** @type {{at: number, reply?: Entry} | undefined} The latest message, until its answer's first word. */
let question;
/** Whether the room has a synthesiser of its own. */
let hasSpeaker = false;
/** Keeps requests in order. */
let sending = Promise.resolve();

const voice = new Voice({ aloud, failed: cannotSpeak });
const ear = new Ear({ words: dictate, failed: cannotListen });
const updates = new EventSource("updates");

if ("speechSynthesis" in window) voice.isOn = aloudBox.checked;
else cannotSpeak("it has no speech synthesis");
if (!Ear.exists) cannotListen("it has no speech recognition");
aloudBox.disabled = !("speechSynthesis" in window);
listenButton.disabled = !Ear.exists;

updates.onmessage = (event) => take(JSON.parse(event.data));
updates.onerror = () => leave("Lost the room. If it was restarted, open its new link.");
input.oninput = element("stop").onclick = interrupt;
document.onkeydown = ({ key, ctrlKey, metaKey, target }) => {
  // Keys that move around the page or work its controls leave the voice alone.
  const isTyping = key.length === 1 && !ctrlKey && !metaKey && (key !== " " || target === input);
  if (isTyping) input.focus();
  if (isTyping || key === "Escape") interrupt();
};
element("form").onsubmit = (event) => {
  event.preventDefault();
  send(input.value);
  input.value = "";
};
aloudBox.onchange = () => {
  element("cannot-speak").textContent = "";
  voice.isOn = aloudBox.checked;
};
listenButton.onclick = () => {
  element("cannot-listen").textContent = "";
  listen(!ear.isOn);
};

/** @param {Update} update */
function take(update) {
  switch (update.type) {
    case "welcome":
      hasSpeaker = update.hasSpeaker;
      if (hasSpeaker) {
        voice.isOn = false;
        aloudBox.checked = aloudBox.disabled = true;
        element("cannot-speak").textContent = "";
      }
      element("status").textContent = "Connected";
      sendButton.disabled = false;
      return;
    case "replaced":
      updates.close();
      return leave("The room is open in another tab. Reload to talk here.");
    case "notice":
      return new Entry("notice", update.text);
    case "post":
      return timeFirstWord("shown", new Entry("agent", update.text));
    case "aloud":
      return aloud(update.text);
    case "sentence": {
      let reply = replies.get(update.utterance);
      if (!reply) {
        replies.set(update.utterance, (reply = { entry: new Entry("agent"), isCut: false }));
        if (question) question.reply ??= reply.entry;
      }
      voice.say(update, reply.entry.add(update.text));
      if (!voice.isOn && !hasSpeaker) timeFirstWord("shown");
      return;
    }
    case "finished":
      return voice.finish(update.utterance);
    case "silence":
      voice.silence(update.utterance);
      return markCut(update.utterance, "cut off");
  }
}

function interrupt() {
  if (hasSpeaker) post("hush", {});
  const place = voice.hush();
  if (place) markCut(place.utterance, "interrupted");
  heard = place ?? heard;
}

/** @param {string} text */
function send(text) {
  if (!text.trim()) return;
  interrupt();
  const entry = new Entry("person", text);
  question = { at: performance.now() };
  post("say", { text, heard }, () => entry.remark("not sent"));
  heard = undefined;
}

/** @param {string} path @param {object} body */
function post(path, body, failed = () => {}) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  sending = sending.then(() => fetch(path, request).then(({ ok }) => (ok ? undefined : failed()), failed));
}

/** @param {string} text @param {boolean} isFinal */
function dictate(text, isFinal) {
  input.placeholder = (!isFinal && text) || "Listening…";
  if (isFinal) send(text);
  else if (text) interrupt();
}

/** @param {boolean} isOn */
function listen(isOn) {
  ear.isOn = isOn;
  listenButton.setAttribute("aria-pressed", String(isOn));
  input.placeholder = isOn ? "Listening…" : "Type a message";
}

/** @param {string | null} text */
function aloud(text) {
  ear.expect(text);
  if (text) timeFirstWord("spoken");
}

/** @param {"shown" | "spoken"} how */
function timeFirstWord(how, reply = question?.reply) {
  if (!question || !reply) return;
  reply.remark(`first word ${how} after ${((performance.now() - question.at) / 1000).toFixed(2)} s`);
  question = undefined;
}

/** @param {number} utterance @param {string} remark */
function markCut(utterance, remark) {
  const reply = replies.get(utterance);
  if (!reply || reply.isCut) return;
  reply.isCut = true;
  reply.entry.remark(remark);
}

/** A cancel could no longer reach this page, so it says no more. @param {string} why */
function leave(why) {
  heard = voice.hush() ?? heard;
  listen(false);
  element("status").textContent = why;
  sendButton.disabled = true;
}

/** @param {string} why */
function cannotSpeak(why) {
  aloudBox.checked = false;
  element("cannot-speak").textContent = `This browser cannot speak (${why}). Answers appear as text.`;
  timeFirstWord("shown");
}

/** @param {string} why */
function cannotListen(why) {
  listen(false);
  element("cannot-listen").textContent = `This browser cannot listen (${why}). You can still type.`;
}
