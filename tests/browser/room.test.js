import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { launch, scriptSpeech } from "./support/browser.js";
import { startHost } from "./support/host.js";
import { startModel } from "./support/model.js";
import { until } from "./support/until.js";

const browser = await launch();
after(() => browser.close());

/**
 * @param {import("node:test").TestContext} t
 * @param {{args?: string[]}} options
 */
async function enter(t, { args = [] } = {}) {
  const model = await startModel(t);
  const host = await startHost(t, model.url, (recipe) => {
    recipe.agent.speculativeChannelChunks = true;
    recipe.mcpServers.room.args.push(...args);
  });
  const page = await browser.newPage({ viewport: { width: 900, height: 640 } });
  /** @type {Error[]} */
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  t.after(() => page.close().then(() => assert.deepEqual(errors, [])));
  const speech = await scriptSpeech(page);
  await page.goto(host.link);
  await page.getByText("A host is connected.").waitFor();
  /** @param {string} text */
  const type = async (text) => {
    await page.keyboard.type(text);
    await page.keyboard.press("Enter");
  };
  /** Gives the model's turn. @param {string} text */
  const ask = (text) => type(text).then(model.next);
  return { model, host, page, speech, type, ask };
}

test("speech starts before the model has finished, and a key cuts it at the word", async (t) => {
  const { host, page, speech, ask, type } = await enter(t);
  const turn = await ask("Why is the sky blue?");
  assert.match(turn.history, /Why is the sky blue\?/);
  turn.publish().write("Well 🌞, ");
  await speech.saying("Well 🌞, ");
  await page.getByText(/first word spoken after \d+\.\d\d s/).waitFor();

  turn.write("the 🌍 air scatters light. Blue scatters most. So");
  await speech.finish();
  await speech.saying("the 🌍 air scatters light. ");
  await speech.reach("the 🌍 air ".length);
  await page.getByText("Blue scatters most.").waitFor();
  await page.keyboard.press("Tab");
  await speech.saying("the 🌍 air scatters light. ");
  await page.keyboard.press("W");
  await speech.silent();

  turn.write(" it is. Everywhere");
  await page.getByText("So it is.").waitFor();
  await type("hat?");
  const { interrupts } = (await host.message("What?")).metadata;
  assert.match(interrupts.streamId, /^spec_call\d+$/);
  assert.deepEqual(interrupts, { streamId: interrupts.streamId, heardChars: [..."Well 🌞, the 🌍 air "].length });
  assert.deepEqual(await speech.handed(), ["Well 🌞, ", "the 🌍 air scatters light. "]);
  assert.equal((await page.locator("s").allTextContents()).join(""), "scatters light. Blue scatters most. So it is. ");
});

test("a plain reply is spoken as it is written, and the model learns how much was heard", async (t) => {
  const { model, page, speech, ask } = await enter(t);
  const turn = (await ask("Why is the sky blue?")).write("Air scatters light. Blue scatters most. So");
  await speech.saying("Air scatters light. ").then(speech.finish);
  await speech.saying("Blue scatters most. ");
  await speech.reach("Blue ".length);
  assert.ok(!turn.isClosed);

  const next = await ask("And at sunset?");
  await until(() => turn.isClosed);
  assert.match(next.history, /\[barge-in\][^"]*They heard only: \\"Air scatters light. Blue \\".*And at sunset\?/);
  assert.doesNotMatch(next.history, /scatters most/);
  next.write("Then the blue is spent. Red is left.").end();
  await speech.saying("Then the blue is spent. ").then(speech.finish);
  await speech.saying("Red is left.");

  await page.keyboard.type("Thanks");
  await page.keyboard.press("Enter");
  assert.match((await model.next()).history, /They heard only: \\"Then the blue is spent. \\".*Thanks/);
});

test("a whole answer is spoken once, and the next message interrupts nothing", async (t) => {
  const { model, host, speech, ask, type } = await enter(t);
  (await ask("Who?")).publish().write("Dr. Lee paid 3.50. Then he left.").end();
  (await model.next()).end();
  const sentences = ["Dr. Lee paid 3.50. ", "Then he left."];
  for (const sentence of sentences) await speech.saying(sentence).then(speech.finish);
  await type("Thanks");
  assert.equal((await host.message("Thanks")).metadata, undefined);
  assert.deepEqual(await speech.handed(), sentences);
});

test("a cancelled stream falls silent", async (t) => {
  const { page, speech, ask } = await enter(t);
  const turn = (await ask("Go")).publish().write("One, two. Three");
  await speech.saying("One,");
  turn.breakOff();
  await speech.silent();
  await page.getByText("cut off").waitFor();
  assert.deepEqual(await speech.handed(), ["One,"]);
});

test("speaking over the voice interrupts it, but its own echo does not", async (t) => {
  const { model, host, page, speech } = await enter(t);
  await page.getByRole("button", { name: "Talk" }).click();
  await speech.recognise("tell me", true);
  (await model.next()).publish().write("The sky is blue today. It");
  await speech.saying("The sky is blue today. ");
  await speech.recognise("the sky", false);
  await speech.recognise("the sky is blew", true);
  await speech.saying("The sky is blue today. ");
  await speech.reach("The sky is blue ".length);
  await speech.recognise("is blue hang on", false);
  await speech.silent();
  await speech.recognise("is blue hang on please", true);
  assert.equal((await host.message("hang on please")).metadata.interrupts.heardChars, 16);
  assert.equal(host.messages().length, 2);
});

test("markup stays text, and fits a phone", async (t) => {
  const { page, speech, ask } = await enter(t);
  const markup = `<img src=x onerror=alert(1)><b>${"w".repeat(80)}</b>`;
  await page.setViewportSize({ width: 320, height: 640 });
  (await ask(markup)).publish("text").write(markup).publish().write(markup).end();
  await page.getByText(markup).nth(2).waitFor();
  await speech.saying(markup.replace(/[<>]/g, " "));
  assert.equal(await page.locator("img, b").count(), 0);
  assert.ok(await page.evaluate("[...document.querySelectorAll('html, main')].every((box) => box.scrollWidth <= 320)"));
});

test("a browser that cannot speak or listen says so, and still shows the answer", async (t) => {
  const { page, ask } = await enter(t);
  await page.addInitScript("delete window.speechSynthesis; delete window.SpeechRecognition; delete window.webkitSpeechRecognition");
  await page.reload();
  await page.getByText("This browser cannot listen").waitFor();
  await page.getByText("This browser cannot speak").waitFor();
  await page.getByText("A host is connected.").waitFor();
  (await ask("Hello?")).publish().write("Hello, ");
  await page.getByText(/first word shown after/).waitFor();
});

test("a synthesiser that fails and a refused microphone are explained", async (t) => {
  const { page, speech, ask } = await enter(t);
  (await ask("Hello?")).publish().write("Hello, ");
  await speech.saying("Hello,");
  await page.evaluate("script.sound.onerror({ error: 'synthesis-failed' })");
  await page.getByText("This browser cannot speak (synthesis-failed)").waitFor();
  await page.getByRole("button", { name: "Talk" }).click();
  await page.evaluate("script.ear.onerror({ error: 'not-allowed' })");
  await page.getByText("not allowed to use the microphone").waitFor();
  await page.getByRole("button", { name: "Talk", pressed: false }).waitFor();
});

test("a page falls silent when another takes over, and says when the room has gone", async (t) => {
  const { host, page, speech, ask } = await enter(t);
  (await ask("Go")).publish().write("One, ");
  await speech.saying("One,");
  const second = await browser.newPage();
  await second.goto(host.link);
  await page.getByText("open in another tab").waitFor();
  await speech.silent();
  await host.stop();
  await second.getByText("Lost the room.").waitFor();
});

/** Says "One," at once. For any other sentence it starts a player that never ends, and notes the player's id. */
const SLOW_SYNTHESISER = `sh -c 'read -r s; echo "$s" >>said; [ "$s" = One, ] && exit; sleep 60 & echo $! >player; wait'`;

for (const how of ["a key", "a cancel"]) {
  test(`a local synthesiser gets sentences as data, and ${how} stops its player`, async (t) => {
    const { host, page, speech, ask, type } = await enter(t, { args: ["--say", SLOW_SYNTHESISER] });
    const read = (/** @type {string} */ path) => (existsSync(path) ? readFileSync(path, "utf8") : "");
    const turn = (await ask("Go")).publish().write("One, $(touch x); `two`. Three. Four");
    const player = await until(() => Number(read(join(host.folder, "player"))));
    await page.getByText(/first word spoken after/).waitFor();
    if (how === "a key") await page.keyboard.press("Escape");
    else turn.breakOff();
    await until(() => !/\(sleep\) [^Z]/.test(read(`/proc/${player}/stat`)));

    await type("Enough");
    assert.equal((await host.message("Enough")).metadata?.interrupts.heardChars, how === "a key" ? 4 : undefined);
    assert.equal(read(join(host.folder, "said")), "One,\n$(touch x); `two`.\n");
    assert.deepEqual(await speech.handed(), []);
  });
}

test("a local synthesiser that cannot start is named", async (t) => {
  const { page, ask } = await enter(t, { args: ["--say", "./missing"] });
  (await ask("Go")).publish().write("One, ");
  await page.getByText("Cannot speak with ./missing").waitFor();
});
