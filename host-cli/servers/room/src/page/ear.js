// Listens with the browser's speech recognition, and tells the person's words from the agent's own.

/** @typedef {{resultIndex: number, results: SpeechRecognitionResultList}} Results */
/**
 * @typedef {object} Recognition
 * @property {boolean} continuous
 * @property {boolean} interimResults
 * @property {string} lang
 * @property {(event: Results) => void} onresult
 * @property {(event: {error: string}) => void} onerror
 * @property {() => void} onend
 * @property {() => void} start
 * @property {() => void} abort
 */

/** @type {(new () => Recognition) | undefined} */
const Recognition = Reflect.get(window, "SpeechRecognition") ?? Reflect.get(window, "webkitSpeechRecognition");
/** How long after a sentence ends the recogniser may first report its echo. */
const ECHO_MS = 1000;
/** @type {Record<string, string>} */
const TROUBLES = {
  "not-allowed": "it is not allowed to use the microphone",
  "audio-capture": "it found no microphone",
  network: "it cannot reach its speech service",
};

export class Ear {
  static exists = Boolean(Recognition && Intl.Segmenter);
  /** @type {Recognition | undefined} */
  #recognition;
  /** @type {{text: string, until: number}[]} */
  #aloud = [];
  /** @type {Set<string> | undefined} The agent's words during the phrase that is being recognised. */
  #echo;
  #on;

  /**
   * @param {object} on
   * @param {(text: string, isFinal: boolean) => void} on.words Empty if it was only the agent after all.
   * @param {(why: string) => void} on.failed The ear has turned itself off.
   */
  constructor(on) {
    this.#on = on;
  }

  get isOn() {
    return Boolean(this.#recognition);
  }

  set isOn(isOn) {
    const previous = this.#recognition;
    this.#recognition = this.#echo = undefined;
    previous?.abort();
    if (!isOn || !Recognition) return;
    const recognition = (this.#recognition = new Recognition());
    recognition.continuous = recognition.interimResults = true;
    recognition.lang = navigator.language;
    recognition.onresult = (event) => this.#take(event);
    recognition.onerror = ({ error }) => {
      if (this.#recognition !== recognition || error === "no-speech") return;
      this.isOn = false;
      this.#on.failed(TROUBLES[error] ?? error);
    };
    // Browsers stop listening after a silence.
    recognition.onend = () => {
      if (this.#recognition === recognition) this.isOn = true;
    };
    recognition.start();
  }

  /** @param {string | null} text What the agent is saying now. */
  expect(text) {
    const now = performance.now();
    for (const sentence of this.#aloud) sentence.until = Math.min(sentence.until, now + ECHO_MS);
    this.#aloud = this.#aloud.filter(({ until }) => until > now);
    if (text) this.#aloud.push({ text, until: Infinity });
  }

  /** @param {Results} event */
  #take({ resultIndex, results }) {
    const echo = (this.#echo ??= new Set());
    for (const { text, until } of this.#aloud) {
      if (until > performance.now()) for (const { word } of words(text)) echo.add(word);
    }
    const fresh = Array.from(results).slice(resultIndex);
    for (const isFinal of [true, false]) {
      const parts = fresh.filter((result) => result.isFinal === isFinal).map((result) => result[0].transcript);
      if (parts.length) this.#on.words(withoutEcho(parts.join("").trim(), echo, isFinal), isFinal);
    }
    if (fresh.every((result) => result.isFinal)) this.#echo = undefined;
  }
}

/**
 * The person's part of a phrase that may start with the agent's words, or be nothing else.
 * @param {string} phrase
 * @param {Set<string>} echo
 * @param {boolean} isFinal
 */
function withoutEcho(phrase, echo, isFinal) {
  if (!echo.size) return phrase;
  const all = words(phrase);
  const firstNew = all.findIndex(({ word }) => !echo.has(word));
  // One shared word at the start is more likely chance than echo.
  const rest = firstNew > 1 ? all.slice(firstNew) : all;
  const unexpected = rest.filter(({ word }) => !echo.has(word)).length;
  // One unexpected word may be the agent misheard, unless it is all that was said.
  const needed = isFinal && all.length === 1 ? 1 : Math.max(2, rest.length / 2);
  return unexpected >= needed ? phrase.slice(rest[0].index) : "";
}

/** @param {string} text */
function words(text) {
  const segments = [...new Intl.Segmenter(undefined, { granularity: "word" }).segment(text)];
  return segments
    .filter(({ isWordLike }) => isWordLike)
    .map(({ segment, index }) => ({ word: segment.toLowerCase().replaceAll("’", "'"), index }));
}
