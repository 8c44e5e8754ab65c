// Says sentences with the browser's synthesiser, and keeps the listener's place in them.

import { strike } from "./log.js";

/** @typedef {{utterance: number, start: number, text: string}} Sentence */
/** @typedef {{utterance: number, chars: number}} Heard In Unicode scalar values, as is `start`. */
/** @typedef {Sentence & {span: HTMLElement, reached: number}} Queued `reached` is in UTF-16 code units. */

/** A synthesiser with no voices may never answer at all. */
const START_PATIENCE_MS = 5000;

export class Voice {
  /** @type {Queued[]} The first is being said. */
  #queue = [];
  /** @type {SpeechSynthesisUtterance | undefined} */
  #sound;
  /** @type {Heard | undefined} The end of the latest sentence, while its utterance may have more. */
  #unfinished;
  #latest = 0;
  /** Utterances up to this one were talked over. */
  #hushed = 0;
  #isOn = false;
  #on;

  /**
   * @param {object} on
   * @param {(text: string | null) => void} on.aloud What is being said now.
   * @param {(why: string) => void} on.failed The voice has turned itself off.
   */
  constructor(on) {
    this.#on = on;
  }

  get isOn() {
    return this.#isOn;
  }

  /** While it is off, a sentence counts as heard once it is shown. */
  set isOn(isOn) {
    this.#isOn = isOn;
    if (isOn) return;
    for (const { span } of this.#queue.splice(0)) span.className = "";
    this.#stop();
  }

  /** @param {Sentence} sentence @param {HTMLElement} span */
  say(sentence, span) {
    if (sentence.utterance <= this.#hushed) return strike(span, 0);
    this.#latest = Math.max(this.#latest, sentence.utterance);
    this.#unfinished = place(sentence, sentence.text.length);
    if (!this.#isOn) return;
    span.className = "waiting";
    this.#queue.push({ ...sentence, span, reached: 0 });
    this.#next();
  }

  /** @param {number} utterance */
  finish(utterance) {
    if (this.#unfinished?.utterance === utterance) this.#unfinished = undefined;
  }

  /** @param {number} utterance */
  silence(utterance) {
    this.finish(utterance);
    this.#drop((queued) => queued.utterance === utterance);
  }

  /** Falls silent, and gives the listener's place if anything was cut short. */
  hush() {
    const cut = this.#queue.at(0);
    const heard = cut ? place(cut, cut.reached) : this.#unfinished;
    this.#unfinished = undefined;
    this.#hushed = this.#latest;
    this.#drop(() => true);
    return heard;
  }

  /** @param {(queued: Queued) => boolean} isDropped */
  #drop(isDropped) {
    if (this.#queue[0] && isDropped(this.#queue[0])) this.#stop();
    for (const { span, reached } of this.#queue.filter(isDropped)) strike(span, reached);
    this.#queue = this.#queue.filter((queued) => !isDropped(queued));
    this.#next();
  }

  #stop() {
    if (!this.#sound) return;
    this.#sound = undefined;
    speechSynthesis.cancel();
    this.#on.aloud(null);
  }

  /** The synthesiser gets one sentence at a time, since it can only cancel all that it holds. */
  #next() {
    const queued = this.#queue.at(0);
    if (!queued || this.#sound) return;
    // Some synthesisers obey markup. The length stays, so their positions still fit the text.
    const sound = (this.#sound = new SpeechSynthesisUtterance(queued.text.replace(/[<>]|\[\[/g, blank)));
    const fail = (/** @type {string} */ why) => {
      if (this.#sound !== sound) return;
      this.isOn = false;
      this.#on.failed(why);
    };
    const patience = setTimeout(fail, START_PATIENCE_MS, "no voice answered");
    sound.lang = navigator.language;
    sound.onerror = (event) => fail(event.error);
    sound.onstart = () => {
      clearTimeout(patience);
      if (this.#sound !== sound) return;
      queued.span.className = "saying";
      this.#on.aloud(queued.text);
    };
    // This comes as a word begins, so a word that is cut short counts as not heard.
    sound.onboundary = (event) => (queued.reached = event.charIndex);
    sound.onend = () => {
      if (this.#sound !== sound) return;
      this.#sound = undefined;
      this.#queue.shift();
      queued.span.className = "";
      this.#on.aloud(null);
      this.#next();
    };
    speechSynthesis.speak(sound);
  }
}

/** @param {Sentence} sentence @param {number} codeUnits @returns {Heard} */
function place({ utterance, start, text }, codeUnits) {
  return { utterance, chars: start + [...text.slice(0, codeUnits)].length };
}

/** @param {string} text */
function blank(text) {
  return " ".repeat(text.length);
}
