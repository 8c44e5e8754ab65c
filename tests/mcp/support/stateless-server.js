// A server on the official SDK that speaks only MCP 2026-07-28. Its tool `grow` adds the tool `grown`. With the
// argument `http` it listens on a loopback port, and sends that to its parent.

import { createServer } from "node:http";
import { Readable, pipeline } from "node:stream";
import { buffer } from "node:stream/consumers";
import { McpServer, createMcpHandler } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const handler = process.argv[2] === "http" ? createMcpHandler(build, { legacy: "reject" }) : undefined;
let hasGrown = false;

if (handler) {
  const server = createServer(serveHttp).listen(0, "127.0.0.1", () => process.send(server.address().port));
} else {
  serveStdio(build, { legacy: "reject" });
}

function build() {
  const server = new McpServer({ name: "stateless", version: "1" });
  const addGrown = () => server.registerTool("grown", {}, () => ({ content: [{ type: "text", text: "tall" }] }));
  if (hasGrown) addGrown();
  server.registerTool("grow", {}, () => {
    hasGrown = true;
    // Over HTTP, each request has a server of its own.
    if (handler) handler.notify.toolsChanged();
    else addGrown();
    return { content: [] };
  });
  return server;
}

async function serveHttp(request, response) {
  const { method, headers, url } = request;
  const body = method === "POST" ? await buffer(request) : undefined;
  const answer = await handler.fetch(new Request(`http://${headers.host}${url}`, { method, headers, body }));
  response.writeHead(answer.status, Object.fromEntries(answer.headers));
  pipeline(Readable.from(answer.body ?? []), response, () => {});
}
