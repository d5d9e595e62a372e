// The official ACP SDK as an editor: a prompt with a permission request, a cancel, and a load in a second agent.
// It prints what it saw as JSON.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";

const [modules, binary, asking, slow] = process.argv.slice(2);
const acp = await import(`${modules}/@agentclientprotocol/sdk/dist/v1/stable/acp.js`);
const { agent, client } = acp.methods;
const seen = { texts: [], questions: [], stopReasons: [], listed: [] };
const place = { cwd: process.cwd(), mcpServers: [] };

async function withAgent(work) {
  const child = spawn(binary, ["acp", "--approval-mode", "write"], { stdio: ["pipe", "pipe", "inherit"] });
  const texts = [];
  seen.texts.push(texts);
  await acp
    .client({ name: "test" })
    .onRequest(client.session.requestPermission, ({ params }) => {
      seen.questions.push(params.toolCall.title);
      return { outcome: { outcome: "selected", optionId: params.options[0].optionId } };
    })
    .onNotification(client.session.update, ({ params: { sessionId, update }, agent: peer }) => {
      if (update.sessionUpdate === "agent_message_chunk") texts.push(update.content.text);
      if (update.content?.text === "Slow") void peer.notify(agent.session.cancel, { sessionId });
    })
    .connectWith(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)), async (peer) => {
      await peer.request(agent.initialize, { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities: {} });
      await work(peer);
    });
  child.stdin.end();
  await once(child, "exit");
}

async function prompt(peer, sessionId, text) {
  const { stopReason } = await peer.request(agent.session.prompt, { sessionId, prompt: [{ type: "text", text }] });
  seen.stopReasons.push(stopReason);
}

await withAgent(async (peer) => {
  const { sessionId } = await peer.request(agent.session.new, place);
  await prompt(peer, sessionId, asking);
  await prompt(peer, sessionId, slow);
});
await withAgent(async (peer) => {
  seen.listed = (await peer.request(agent.session.list, { cwd: place.cwd })).sessions;
  await peer.request(agent.session.load, { ...place, sessionId: seen.listed[0].sessionId });
});
console.log(JSON.stringify(seen));
