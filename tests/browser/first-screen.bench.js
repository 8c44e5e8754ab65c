// Times the console's first screen on a store of 1,000,000 messages and as many turns. It needs python3, for SQLite.

import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { launch } from "./support/browser.js";
import { startHost } from "./support/host.js";
import { startModel } from "./support/model.js";

const COPIES = "(WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 999999) SELECT i FROM n)";
const FILL = `PRAGMA journal_mode = OFF;
  INSERT INTO messages (agent, external_id, body) SELECT agent, '', body FROM (SELECT * FROM messages LIMIT 1), ${COPIES};
  INSERT INTO ledger (agent, record) SELECT agent, record FROM (SELECT * FROM ledger LIMIT 1), ${COPIES};`;
const PYTHON = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])";

test("the first screen", async (t) => {
  const model = await startModel(t);
  const host = await startHost(t, model.url, (recipe) => (recipe.modules = { webui: { port: 0 } }));
  const findLink = () => host.logged(/the console is at (\S+)\s/);
  /** @param {string} method @param {object} params */
  const call = async (method, params = {}) => {
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body };
    return (await fetch((await findLink()).replace("#", "rpc?"), request)).json();
  };
  await call("send", { text: "Hello?" });
  (await model.next()).write("Good morning.").end();
  await call("idle");

  const browser = await launch();
  t.after(() => browser.close());
  const page = await browser.newPage();
  await page.addInitScript(() => {
    const isFull = () => document.querySelector(".timeline") && document.querySelector("#agent-list .card");
    const shown = new Promise((resolve) =>
      new MutationObserver(() => isFull() && resolve(performance.now())).observe(document, { childList: true, subtree: true }),
    );
    Object.assign(window, { shown });
  });
  /** @param {string} name @param {() => Promise<number>} time */
  const report = async (name, time) => {
    const times = [];
    while (times.length < 21) times.push(await time());
    times.sort((a, b) => a - b);
    console.log(`${name}: least ${times[0].toFixed(1)} ms, median ${times[10].toFixed(1)} ms, most ${times[20].toFixed(1)} ms`);
  };
  /** @param {string} size */
  const measure = async (size) => {
    await report(`${size}, status and turns`, async () => {
      const start = performance.now();
      await Promise.all([call("status"), call("turns")]);
      return performance.now() - start;
    });
    await page.goto(await findLink());
    await report(`${size}, from navigation to a full page`, () => page.reload().then(() => page.evaluate("shown")));
    await page.goto("about:blank");
  };

  await measure("1 message");
  await host.stop();
  execFileSync("python3", ["-c", PYTHON, join(host.folder, "data/room/host.db"), FILL]);
  await host.start();
  await measure("1,000,000 messages");
});
