// One call of a worker's: made with omp's own provider code and the real key, each request with lemon-omp's leave.

import * as ai from "@oh-my-pi/pi-ai";
import { coworkFetch } from "@oh-my-pi/pi-ai/providers/cowork-fetch";
import { causeOf } from "../channel.ts";
import type { FromGateway } from "../protocol.d.ts";
import { isSubscription } from "../provider.ts";
import type { Fields, Model, StreamEvent } from "../types.ts";
import type { Models } from "./models.ts";
import { Tally } from "./tally.ts";
import { type Call, type Line, OPTIONS, packEvent, pick, unpackPrompt } from "./wire.ts";

const MAX_CONVERSATIONS = 256;
/** A shorter one is a placeholder, such as `none`, and to hide it would garble the text. */
const MIN_SECRET_LENGTH = 8;
const SECRET_HEADER = /auth|key|token$|secret|cookie/i;

/** What providers remember of each conversation, the least recently used first. */
type Conversation = Map<string, { close(): void }>;
const conversations = new Map<string, Conversation>();

function conversation(name: string): Conversation {
  const found = conversations.get(name) ?? new Map();
  conversations.delete(name);
  conversations.set(name, found);
  if (conversations.size > MAX_CONVERSATIONS) {
    const [[oldest, states]] = conversations;
    conversations.delete(oldest);
    for (const state of states.values()) state.close();
  }
  return found;
}

/** Some providers also fetch a token, or their settings. */
function isModelRequest(init?: RequestInit): boolean {
  const isForm = new Headers(init?.headers).get("content-type")?.includes("x-www-form-urlencoded");
  return init?.method?.toUpperCase() === "POST" && !isForm;
}

export class Relay {
  #aborter = new AbortController();
  #leave = Promise.withResolvers<void>();
  /** Of the request that is under way. */
  #tally?: Tally;
  #isTallyUnused = true;
  #secrets = new Set<string>();
  #unsent: string[] = [];

  constructor(readonly send: (message: FromGateway) => void) {}

  admit(): void {
    this.#leave.resolve();
  }

  abort(): void {
    this.#aborter.abort();
    this.#leave.resolve();
  }

  async run(models: Models, worker: string, body: string): Promise<void> {
    try {
      await this.#call(models, worker, body);
    } catch (error) {
      if (this.#isTallyUnused) this.#tally?.noteFailure();
      this.#endRequest();
      this.#write({ failure: causeOf(error), status: (error as { status?: number })?.status });
    }
    this.#flush();
  }

  async #call(models: Models, worker: string, body: string): Promise<void> {
    const call: Call = JSON.parse(body);
    const model = models.find(call.provider, call.model);
    const newTally = () => new Tally(model, isSubscription(models.registry, model.provider));
    // Before the provider's code runs, since an extension's may not use our `fetch`.
    await this.#beginRequest(newTally());
    this.#tally?.noteRequest(body);

    const given = pick(call.options, OPTIONS);
    const resolveKey = models.registry.resolver(model, given.sessionId as string | undefined);
    const options: Fields = {
      ...given,
      signal: this.#aborter.signal,
      providerSessionState: conversation(`${worker} ${given.sessionId}`),
      // A socket's requests would not pass `fetch`.
      preferWebsockets: false,
      // The worker's omp guards against loops, and encodes glyphs.
      loopGuard: { enabled: false },
      apiKey: async (attempt: unknown) => this.#keepSecret(await resolveKey(attempt)),
      fetch: (input: string, init?: RequestInit) => this.#fetch(model, newTally, input, init),
      onSseEvent: (chunk: { data: string }) => {
        this.#tally?.noteChunk(chunk.data);
        if (call.wantsChunks) this.#write({ chunk: { data: chunk.data } });
      },
    };
    for (const value of Object.values((await model.resolveHeaders?.()) ?? model.headers ?? {})) this.#keepSecret(value);
    const plainModel = { ...model, requiresGlyphTokenization: false };
    for await (const event of ai.streamSimple(plainModel, unpackPrompt(call.prompt), options)) this.#forward(event);
  }

  #forward(event: StreamEvent): void {
    if (event.delta) this.#tally?.noteDelta(event.delta);
    const last = event.message ?? event.error;
    if (last) {
      if (event.error && this.#isTallyUnused) this.#tally?.noteFailure();
      this.#tally?.noteEnd(last);
      // First, so that the session has counted the call when the worker hears of its end.
      this.#endRequest();
    }
    this.#write(packEvent(event));
  }

  async #fetch(model: Model, newTally: () => Tally, input: string, init?: RequestInit): Promise<Response> {
    for (const [name, value] of new Headers(init?.headers)) if (SECRET_HEADER.test(name)) this.#keepSecret(value);
    // As omp chooses where it is given no `fetch`.
    const send = model.provider === "anthropic" && model.api === "anthropic-messages" ? coworkFetch : fetch;
    if (!isModelRequest(init)) return send(input, init);

    if (!this.#isTallyUnused) await this.#beginRequest(newTally());
    this.#isTallyUnused = false;
    const tally = this.#tally as Tally;
    const responding = send(input, init);
    if (typeof init?.body === "string") tally.noteRequest(init.body);
    this.send({ tally: tally.report() });
    try {
      const response = await responding;
      if (!response.ok) {
        tally.noteFailure();
        this.send({ tally: tally.report() });
      }
      return response;
    } catch (error) {
      // A request that we gave up on may have been served all the same.
      if (!init?.signal?.aborted) tally.noteFailure();
      this.send({ tally: tally.report() });
      throw error;
    }
  }

  /** Where lemon-omp refuses, it aborts the call. */
  async #beginRequest(tally: Tally): Promise<void> {
    this.#endRequest();
    this.#aborter.signal.throwIfAborted();
    this.#leave = Promise.withResolvers();
    this.send({ mayRequest: {} });
    await this.#leave.promise;
    this.#aborter.signal.throwIfAborted();
    this.#tally = tally;
  }

  #endRequest(): void {
    if (this.#tally) this.send({ served: this.#tally.report() });
    this.#tally = undefined;
  }

  #keepSecret(value: string | undefined): string | undefined {
    const secret = value?.replace(/^(Bearer|Basic) /i, "") ?? "";
    if (secret.length >= MIN_SECRET_LENGTH) this.#secrets.add(JSON.stringify(secret).slice(1, -1));
    return value;
  }

  #write(line: Line): void {
    let text = JSON.stringify(line);
    // A provider may quote the key that it turns down.
    if ("error" in line || "failure" in line || "chunk" in line) {
      for (const secret of this.#secrets) text = text.replaceAll(secret, "[key]");
    }
    if (this.#unsent.length === 0) setImmediate(() => this.#flush());
    this.#unsent.push(`${text}\n`);
  }

  /** With the tally, so that a worker never gets more than it would be charged for if it hung up. */
  #flush(): void {
    if (this.#unsent.length === 0) return;
    if (this.#tally) this.send({ tally: this.#tally.report() });
    this.send({ output: this.#unsent.splice(0).join("") });
  }
}
