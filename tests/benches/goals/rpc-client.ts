// omp's own RpcClient, following one turn. It waits for a line on stdin before the turn and after it, so that the
// benchmark can read its CPU time at both points.
const [clientModule, omp, prompt] = process.argv.slice(2);
const { RpcClient } = await import(clientModule);
const signals = console[Symbol.asyncIterator]();

const client = new RpcClient({ command: [omp] });
await client.start();
console.log("ready");
await signals.next();

const idle = client.waitForIdle(600_000);
await client.prompt(prompt);
await idle;
console.log("done");
await signals.next();

console.log((await client.getLastAssistantText()).length);
await client.stop();
process.exit(0);
