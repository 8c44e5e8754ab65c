// The TypeScript MCP SDK on both ends of a pipe.
//
// `node sdk.js VERSION IN_FLIGHT MILLISECONDS` starts a server, and prints the calls that it answered a second.

const [version, inFlight, milliseconds] = process.argv.slice(2);

/** Version 1 is one package, and version 2 is one for each side. */
const load = (/** @type {string} */ first, /** @type {string} */ second) =>
  import(`@modelcontextprotocol/${version === "1" ? `sdk/${first}.js` : second}`);

async function serve() {
  const { Server } = await load("server/index", "server");
  const { StdioServerTransport } = await load("server/stdio", "server/stdio");
  const server = new Server({ name: "echo", version: "1" }, { capabilities: { tools: {} } });
  const call = version === "1" ? (await load("types", "")).CallToolRequestSchema : "tools/call";
  server.setRequestHandler(call, (/** @type {{params: {arguments: {text: string}}}} */ { params }) => ({
    content: [{ type: "text", text: params.arguments.text }],
  }));
  await server.connect(new StdioServerTransport());
}

async function measure() {
  const { Client } = await load("client/index", "client");
  const { StdioClientTransport } = await load("client/stdio", "client/stdio");
  const client = new Client({ name: "bench", version: "1" });
  await client.connect(new StdioClientTransport({ command: process.execPath, args: [process.argv[1], version] }));
  const text = "A line of chat about as long as most lines of chat are.";
  const rate = async () => {
    const began = performance.now();
    let calls = 0;
    const caller = async () => {
      for (; performance.now() - began < Number(milliseconds); calls++) {
        const { content } = await client.callTool({ name: "echo", arguments: { text } });
        if (content[0].text !== text) throw new Error("the echo differs");
      }
    };
    await Promise.all(Array.from({ length: Number(inFlight) }, caller));
    return (calls * 1000) / (performance.now() - began);
  };
  // The first pass lets the compiler warm up.
  await rate();
  console.log(await rate());
  await client.close();
}

await (inFlight ? measure() : serve());
