// The real binary, with one server and a model that calls the tools that a test names.

import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const PREFIX = "mcpl--s--";

export class Host {
  #child;
  #model = createServer(async (request, response) => this.#asked(await json(request), response));
  #onRequest = () => [];
  #calls = 0;
  /** Emits "line" for each line that the host or another subcommand logs. */
  log = new EventEmitter();

  /** `server` is the recipe's entry for the server `s`. */
  static async start(server) {
    const host = new Host();
    await once(host.#model.listen(0, "127.0.0.1"), "listening");
    const agent = { provider: "anthropic", baseUrl: `http://127.0.0.1:${host.#model.address().port}` };
    host.folder = await mkdtemp(join(tmpdir(), "mcp-"));
    await writeFile(join(host.folder, "recipe.json"), JSON.stringify({ name: "test", agent, mcpServers: { s: server } }));
    host.#child = host.command("run", "recipe.json");
    host.#child.stdout.resume();
    return host;
  }

  /** Starts another subcommand in the host's directory. */
  command(...args) {
    const env = { PATH: process.env.PATH, ANTHROPIC_API_KEY: "sk-test", RUST_LOG: "trace" };
    const child = spawn(process.env.MCPL_HOST, args, { cwd: this.folder, env });
    createInterface(child.stderr).on("line", (line) => this.log.emit("line", line));
    return child;
  }

  /** The names of the server's tools, once the model is offered any. */
  async tools() {
    for (;;) {
      const request = await this.#turn();
      const names = (request.tools ?? []).map((tool) => tool.name).filter((name) => name.startsWith(PREFIX));
      if (names.length) return names.map((name) => name.slice(PREFIX.length));
      await sleep(200);
    }
  }

  /** The `tool_result` block that the model gets for this call. */
  async call(name, input = {}) {
    const id = `call${++this.#calls}`;
    const request = await this.#turn({ type: "tool_use", id, name: PREFIX + name, input });
    return request.messages.flatMap((message) => message.content).find((block) => block.tool_use_id === id);
  }

  async stop() {
    if (this.#child.kill()) await once(this.#child, "exit");
    this.#model.close().closeAllConnections();
    await rm(this.folder, { recursive: true });
  }

  /** Starts a turn in which the model makes `call`, if that is given, and gives the turn's last request. */
  #turn(call) {
    return new Promise((resolve) => {
      const calls = call ? [call] : [];
      this.#onRequest = (request) => {
        if (!calls.length) resolve(request);
        return calls.splice(0);
      };
      this.#child.stdin.write("Go on.\n");
    });
  }

  #asked(request, response) {
    const [call] = this.#onRequest(request);
    const send = (type, fields) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    send("message_start", { message: { usage: {} } });
    send("content_block_start", { index: 0, content_block: call ? { ...call, input: {} } : { type: "text", text: "" } });
    const delta = call
      ? { type: "input_json_delta", partial_json: JSON.stringify(call.input) }
      : { type: "text_delta", text: "Done." };
    send("content_block_delta", { index: 0, delta });
    send("content_block_stop", { index: 0 });
    send("message_delta", { delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage: {} });
    send("message_stop", {});
    response.end();
  }
}
