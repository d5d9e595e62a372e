// The gateway: an omp outside every sandbox, which holds the keys and makes the workers' model calls.
//
// It does all its work in this factory, which never returns. So omp never pays for the start of a session.

import { writeSync } from "node:fs";
import { causeOf } from "../channel.ts";
import type { FromGateway, ToGateway } from "../protocol.d.ts";
import type { Api } from "../types.ts";
import { Models } from "./models.ts";
import { Relay } from "./relay.ts";
import { linesOf } from "./wire.ts";

declare const Bun: { file(descriptor: number): { stream(): AsyncIterable<Uint8Array> } };

/** omp has taken stdin, and any extension may print. */
const INPUT = 3;
const OUTPUT = 4;

function send(exchange: number, message: FromGateway): void {
  const bytes = Buffer.from(`${JSON.stringify([exchange, message])}\n`);
  for (let written = 0; written < bytes.length; ) written += writeSync(OUTPUT, bytes, written);
}

async function list(models: Models, exchange: number): Promise<void> {
  const answer = await models.list().catch((error) => ({ failure: causeOf(error) }));
  send(exchange, { output: JSON.stringify(answer) });
}

async function serve(pi: Api): Promise<void> {
  const relays = new Map<number, Relay>();
  let models: Models | undefined;
  function end(exchange: number): void {
    relays.delete(exchange);
    send(exchange, { end: {} });
  }
  for await (const line of linesOf(Bun.file(INPUT).stream())) {
    const [exchange, order]: [number, ToGateway] = JSON.parse(line);
    if ("setup" in order) models = await Models.open(pi, order.setup);
    else if (!models) throw new Error("the gateway has not been set up");
    else if ("admit" in order) relays.get(exchange)?.admit();
    else if ("abort" in order) relays.get(exchange)?.abort();
    else if ("list" in order) void list(models, exchange).then(() => end(exchange));
    else {
      const relay = new Relay((message) => send(exchange, message));
      relays.set(exchange, relay);
      void relay.run(models, order.call.worker, order.call.body).then(() => end(exchange));
    }
  }
}

export default async function gateway(pi: Api): Promise<void> {
  await serve(pi).catch((error) => console.error(`error: ${causeOf(error)}`));
  // omp lets no extension exit while it loads.
  process.kill(process.pid, "SIGKILL");
}
