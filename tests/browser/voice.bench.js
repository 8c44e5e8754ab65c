// From a question to the first audio byte from espeak-ng, through the real host and room, in each mode of speech.

import { execFileSync } from "node:child_process";
import { mkdtempSync, openSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { startHost } from "./support/host.js";
import { startModel } from "./support/model.js";
import { until } from "./support/until.js";

const RUNS = 5;
/** The pace of a hosted model on an eight-sentence answer. */
const [FIRST_MS, LAST_MS, FRAGMENTS] = [939, 3218, 51];
const WORDS = (
  "Sunlight looks white, but it holds every colour. Air is made of tiny molecules. They scatter short waves the most. " +
  "Blue light has short waves. So it reaches you from all sides. Violet scatters even more. Your eyes are just less " +
  "sensitive to it. At sunset the path is longer, and only the reds and oranges get through."
).split(/(?= )/);
const WAV_HEADER_BYTES = 44;
const MODES = {
  "No early speech": {},
  "Tool-call speech": { speculativeChannelChunks: true },
  "Live plain speech": { speculativePlainSpeech: true },
};

console.log("| Mode | Question to audio, ms | First clause to audio, ms |\n|---|--:|--:|");
for (const [name, flags] of Object.entries(MODES)) {
  const runs = [];
  for (let run = 0; run < RUNS; run++) runs.push(await measure(flags));
  console.log(`| ${name} | ${spread(runs.map((run) => run.question))} | ${spread(runs.map((run) => run.clause))} |`);
}

/** One question to a new host. @param {object} flags */
async function measure(flags) {
  /** @type {(() => unknown)[]} */
  const cleanups = [];
  const scope = /** @type {any} */ ({ after: cleanups.unshift.bind(cleanups) });
  const audio = listen(scope);
  const model = await startModel(scope);
  const host = await startHost(scope, model.url, (recipe) => {
    Object.assign(recipe.agent, { speculativePlainSpeech: false }, flags);
    recipe.mcpServers.room.args.push("--say", `sh -c 'exec espeak-ng --stdout >"${audio.path}"'`);
  });
  // Lets the room connect and its channels open.
  await setTimeout(500);

  const asked = performance.now();
  const body = JSON.stringify({ text: "Why is the sky blue?" });
  await fetch(new URL("say", host.link), { method: "POST", headers: { "Content-Type": "application/json" }, body });
  const turn = await model.next();
  if ("speculativeChannelChunks" in flags) turn.publish();
  let clause = 0;
  for (let at = 0; at < FRAGMENTS; at++) {
    await setTimeout(Math.max(0, turn.began + FIRST_MS + ((LAST_MS - FIRST_MS) * at) / (FRAGMENTS - 1) - performance.now()));
    const [from, to] = [at, at + 1].map((index) => Math.floor((index * WORDS.length) / FRAGMENTS));
    const fragment = WORDS.slice(from, to).join("");
    if (fragment.includes(",")) clause ||= performance.now();
    turn.write(fragment);
  }
  turn.end();
  const heard = await until(audio.firstAt);
  for (const cleanup of cleanups) await cleanup();
  return { question: heard - asked, clause: heard - clause };
}

/** A pipe for the synthesiser's output. @param {import("node:test").TestContext} scope */
function listen(scope) {
  const folder = mkdtempSync(join(tmpdir(), "mcpl-audio-"));
  const path = join(folder, "pipe");
  execFileSync("mkfifo", [path]);
  const pipe = new Socket({ fd: openSync(path, "r+"), writable: false });
  let firstAt = 0;
  pipe.on("data", () => pipe.bytesRead > WAV_HEADER_BYTES && (firstAt ||= performance.now()));
  scope.after(() => (pipe.destroy(), rmSync(folder, { recursive: true })));
  return { path, firstAt: () => firstAt };
}

/** The median and the range. @param {number[]} times */
function spread(times) {
  const sorted = times.map(Math.round).sort((a, b) => a - b);
  return `${sorted[times.length >> 1]} (${sorted[0]}–${sorted.at(-1)})`;
}
