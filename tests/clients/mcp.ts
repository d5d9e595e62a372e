// The official MCP client: mcp.ts NODE_MODULES LEMON_OMP PROMPT SLOW_PROMPT. Prints what it saw as JSON.
const [modules, lemonOmp, prompt, slowPrompt] = process.argv.slice(2);
const sdk = (file: string) => import(`${modules}/@modelcontextprotocol/sdk/dist/esm/${file}.js`);
const [{ Client }, { StdioClientTransport }, { ElicitRequestSchema }] = await Promise.all(
  ["client/index", "client/stdio", "types"].map(sdk),
);

const questions: string[] = [];
const progress: string[] = [];
const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
client.setRequestHandler(ElicitRequestSchema, ({ params }: { params: { message: string } }) => {
  questions.push(params.message);
  if (params.message.includes("Tabs?")) return { action: "accept", content: { option: "2. no" } };
  return { action: "accept", content: { approve: params.message.includes("wanted") } };
});
const args = ["mcp", "--min-approval-mode", "write"];
await client.connect(new StdioClientTransport({ command: lemonOmp, args, env: process.env }));
const omp = (fields: object, options?: object) =>
  client.callTool({ name: "omp", arguments: fields }, undefined, options);

const { tools } = await client.listTools();
const stored = await omp({ action: "discover" });
const { id } = (await omp({ action: "start", prompt, approval_mode: "yolo" })).structuredContent.session;
const waited = await omp(
  { action: "wait", id },
  { onprogress: ({ message }: { message: string }) => progress.push(message) },
);

await omp({ action: "send", id, message: slowPrompt });
const abort = new AbortController();
await omp({ action: "wait", id }, { signal: abort.signal, onprogress: () => abort.abort() }).catch(() => {});
const afterAbort = await omp({ action: "status", id });
const failure = await omp({ action: "status", id: "omp_nothing" });
const added = await omp({ action: "add", prompt: slowPrompt, name: "slow", approval_mode: "yolo" });
await omp({ action: "close", id: "slow" });
const review = await omp({ action: "review", all: true });

await client.close();
console.log(JSON.stringify({ tools, stored, questions, progress, waited, afterAbort, failure, added, review }));
