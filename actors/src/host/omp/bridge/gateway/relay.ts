// One call of a worker's: made with omp's own provider code and the real key, each request with lemon-omp's leave.

import * as ai from "@oh-my-pi/pi-ai";
import { coworkFetch } from "@oh-my-pi/pi-ai/providers/cowork-fetch";
import { causeOf } from "../channel.ts";
import type { FromGateway } from "../protocol.d.ts";
import { isKeyOfLogIn } from "../provider.ts";
import type { Fields, Model, StreamEvent } from "../types.ts";
import type { Models } from "./models.ts";
import { screenOptions, screenPrompt } from "./screen.ts";
import { sizeOf, Tally } from "./tally.ts";
import { type Call, type Line, packEvent, unpackPrompt } from "./wire.ts";

const MAX_CONVERSATIONS = 256;
/** A shorter one is a placeholder, such as `none`, and to hide it would garble the text. */
const MIN_SECRET_LENGTH = 8;
const SECRET_HEADER = /auth|key|token$|secret|cookie/i;
/** Where Vertex and GitLab Duo post JSON for a token. */
const TOKEN_ADDRESS = /(:generateAccessToken|\/third_party_agents\/direct_access)$/;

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
function isModelRequest(address: string, init?: RequestInit): boolean {
  const isForm = new Headers(init?.headers).get("content-type")?.includes("x-www-form-urlencoded");
  return init?.method?.toUpperCase() === "POST" && !isForm && !TOKEN_ADDRESS.test(address);
}

export class Relay {
  #aborter = new AbortController();
  #leave = Promise.withResolvers<void>();
  /** Of the request that is under way. */
  #tally?: Tally;
  #isTallyUnused = true;
  /** Of the key that omp chose last. */
  #isSubscription = false;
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
    const model = await models.find(call.provider, call.model);
    screenPrompt(call.prompt);
    const size = sizeOf(body, call.prompt);
    const newTally = () => new Tally(model, size, this.#isSubscription);
    // Before the provider's code runs, since an extension's may not use our `fetch`.
    await this.#beginRequest(newTally());

    const given = screenOptions(call.options);
    const resolveKey = models.registry.resolver(model, given.sessionId as string | undefined);
    const options: Fields = {
      ...given,
      signal: this.#aborter.signal,
      providerSessionState: conversation(`${worker} ${given.sessionId}`),
      // The worker's omp guards against loops, and encodes glyphs.
      loopGuard: { enabled: false },
      apiKey: async (attempt: unknown) => {
        const key = await resolveKey(attempt);
        this.#notePayment(isKeyOfLogIn(models.registry, model.provider, key));
        return this.#keepSecret(key);
      },
      fetch: (input: string, init?: RequestInit) => this.#fetch(model, newTally, input, init),
      onSseEvent: (chunk: { data: string }) => {
        this.#tally?.noteChunk(chunk.data);
        if (call.wantsChunks) this.#write({ chunk });
      },
    };
    for (const value of Object.values((await model.resolveHeaders?.()) ?? model.headers ?? {})) this.#keepSecret(value);
    // A socket's requests would not pass `fetch`. A variable can overrule the option of that name, but not the model.
    const plainModel = { ...model, requiresGlyphTokenization: false, preferWebsockets: false };
    for await (const event of ai.streamSimple(plainModel, unpackPrompt(call.prompt), options)) this.#forward(event);
  }

  #notePayment(isSubscription: boolean): void {
    this.#isSubscription = isSubscription;
    if (!this.#tally || !this.#isTallyUnused) return;
    this.#tally.isSubscription = isSubscription;
    this.send({ tally: this.#tally.report() });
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
    if (!isModelRequest(String(input), init)) return send(input, init);

    if (!this.#isTallyUnused) await this.#beginRequest(newTally());
    this.#isTallyUnused = false;
    const tally = this.#tally as Tally;
    if (typeof init?.body === "string") tally.noteRequest(init.body);
    this.send({ tally: tally.report() });
    try {
      const response = await send(input, init);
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
    this.send({ mayRequest: tally.report() });
    await this.#leave.promise;
    this.#aborter.signal.throwIfAborted();
    this.#tally = tally;
  }

  #endRequest(): void {
    if (this.#tally) this.send({ served: this.#tally.report() });
    this.#tally = undefined;
  }

  /** From omp 18.3 on, a key comes as a field of an object. */
  #keepSecret<Secret>(value: Secret): Secret {
    for (const text of typeof value === "object" ? Object.values(value ?? {}) : [value]) {
      const secret = typeof text === "string" ? text.replace(/^(Bearer|Basic) /i, "") : "";
      if (secret.length >= MIN_SECRET_LENGTH) this.#secrets.add(JSON.stringify(secret).slice(1, -1));
    }
    return value;
  }

  #write(line: Line): void {
    let text = JSON.stringify(line);
    // A provider may quote the key that it turns down. That error may already be in the message of a `start`.
    if (["error", "failure", "chunk", "partial"].some((field) => field in line)) {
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
