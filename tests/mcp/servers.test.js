// MCP's reference servers, used by a model through the real binary.

import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Host } from "./support/host.js";

const EVERYTHING = resolve("node_modules/@modelcontextprotocol/server-everything/dist/index.js");
const FILESYSTEM = resolve("node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
const STATELESS = resolve("support/stateless-server.js");
const PATIENCE = { timeout: 60_000 };

test("server-filesystem over stdio, its only transport", PATIENCE, async (t) => {
  const folder = await realpath(await mkdtemp(join(tmpdir(), "files-")));
  t.after(() => rm(folder, { recursive: true }));
  const host = await start(t, { command: "node", args: [FILESYSTEM, folder] });
  assert.equal((await host.tools()).length, 14);

  const path = join(folder, "list.txt");
  assert.ok(!(await host.call("write_file", { path, content: "lentils" })).is_error);
  assert.equal(await readFile(path, "utf8"), "lentils");
  assert.match(textOf(await host.call("read_text_file", { path })), /lentils/);
  assert.ok((await host.call("read_text_file", { path: join(folder, "absent.txt") })).is_error);
});

test("server-everything over stdio", PATIENCE, async (t) => {
  await useEverything(await start(t, { command: "node", args: [EVERYTHING, "stdio"], requestTimeoutMs: 3000 }));
});

test("server-everything over HTTP", PATIENCE, async (t) => {
  const url = await serve(t, EVERYTHING, "streamableHttp", ["--import", resolve("support/loopback.js")]);
  await useEverything(await start(t, { type: "http", url, requestTimeoutMs: 3000 }));
});

test("a server of only 2026-07-28 over stdio", PATIENCE, async (t) => {
  await useStateless(await start(t, { command: "node", args: [STATELESS] }));
});

test("a server of only 2026-07-28 over HTTP", PATIENCE, async (t) => {
  await useStateless(await start(t, { url: await serve(t, STATELESS, "http") }));
});

async function useStateless(host) {
  assert.deepEqual(await host.tools(), ["grow"]);
  assert.ok(!(await host.call("grow")).is_error);
  while (!(await host.tools()).includes("grown")) await sleep(200);
  assert.match(textOf(await host.call("grown")), /tall/);
}

async function useEverything(host) {
  assert.ok((await host.tools()).includes("echo"));
  assert.match(textOf(await host.call("echo", { message: "héllo" })), /Echo: héllo/);
  assert.match(textOf(await host.call("get-sum", { a: 2, b: 3 })), /is 5/);
  assert.ok((await host.call("get-sum", { a: "two" })).is_error);
  assert.ok((await host.call("get-tiny-image")).content.some((block) => block.type === "image"));
  // It outlasts the timeout, which only its progress makes up for.
  assert.match(textOf(await host.call("trigger-long-running-operation", { duration: 4, steps: 20 })), /completed/);
}

async function start(t, server) {
  const host = await Host.start(server);
  t.after(() => host.stop());
  return host;
}

/** Starts a script that sends its port, and gives its address. */
async function serve(t, script, argument, execArgv = []) {
  const server = fork(script, [argument], { execArgv, env: {}, stdio: ["ignore", "ignore", "ignore", "ipc"] });
  t.after(() => server.kill("SIGKILL"));
  const [port] = await once(server, "message");
  return `http://127.0.0.1:${port}/mcp`;
}

function textOf(result) {
  return JSON.stringify(result.content);
}
