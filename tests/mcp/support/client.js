// The client that the conformance suite starts. It plays the operator and the model, and the binary does all the MCP.

import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Host } from "./host.js";

/** An operator gives up on a server that is never satisfied. The host itself starts no login. */
const MAX_LOGINS = 3;
/** The suite expects this as a client's id. Nothing fetches it. */
const CLIENT_METADATA_URL = "https://conformance-test.local/client-metadata.json";
const WITHOUT_TOOLS = ["initialize", "request-metadata"];

/** How the suite's tokens, codes and secrets are spelled. */
const CREDENTIAL = /test-token|test-auth-code|client-secret|pre-registered-secret/;

const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const url = process.argv.at(-1);
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");

if (WITHOUT_TOOLS.includes(scenario)) {
  process.exit(spawnSync(process.env.MCPL_HOST, ["probe", url], { stdio: "inherit" }).status ?? 1);
}

const oauth = { clientId: context.client_id, clientSecret: context.client_secret, clientMetadataUrl: CLIENT_METADATA_URL };
const host = await Host.start({ url, oauth });
let logins = 0;
let lastLogin = Promise.resolve();
const failure = new Promise((_, reject) => {
  host.log.on("line", (line) => {
    if (!/ (TRACE|DEBUG|INFO) /.test(line)) console.error(line);
    if (CREDENTIAL.test(line)) console.error(`LEAKED: ${line}`);
    if (/ (WARN|ERROR) .*mcpl-host login s/.test(line)) lastLogin = logIn().catch(reject);
  });
  // That scenario's server never gives its tools, so only the time ends it.
  const patience = scenario === "auth/scope-retry-limit" ? 8_000 : 25_000;
  setTimeout(() => reject(new Error("out of time")), patience);
});
try {
  await Promise.race([callEachTool(), failure]);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
await host.stop();
process.exit();

async function callEachTool() {
  const names = await host.tools();
  const numbers = { a: 2, b: 3 };
  const calls = context.toolCalls ?? names.map((name) => ({ name, arguments: name === "add_numbers" ? numbers : {} }));
  for (const call of calls) {
    let result = await host.call(call.name, call.arguments);
    // After a login that the call brought about, the model tries again.
    while (result.is_error && logins > 0) {
      await lastLogin;
      await sleep(200);
      result = await host.call(call.name, call.arguments);
    }
    console.error(JSON.stringify(result));
  }
}

async function logIn() {
  if (++logins > MAX_LOGINS) throw new Error("the server is never satisfied");
  const login = host.command("login", "s");
  createInterface(login.stdout).on("line", async (line) => {
    if (!line.startsWith("http://localhost:")) return;
    // The suite's page agrees at once. One revision's browser follows the redirect, and the other's is on another machine.
    const returnsTo = (await fetch(line, { redirect: "manual" })).headers.get("location");
    if (process.env.MCP_CONFORMANCE_PROTOCOL_VERSION === "2025-11-25") await fetch(returnsTo).catch(() => {});
    else login.stdin.write(`${returnsTo}\n`);
  });
  const [status] = await once(login, "close");
  if (status !== 0) throw new Error("the login failed");
}
