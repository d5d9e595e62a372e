// Inside a sandbox: gives omp the gateway's models, and sends each of its model calls to the door.
//
// The bridge runs it for a worker. An omp that the worker starts loads it as an extension of its own.

import * as ai from "@oh-my-pi/pi-ai";
import type { Api, Model, Prompt, Stream, StreamOptions } from "../types.ts";
import {
  Answer,
  type Call,
  type Failure,
  type Line,
  type ListedProvider,
  linesOf,
  OPTIONS,
  packPrompt,
  pick,
} from "./wire.ts";

const DOOR = process.env.LEMON_OMP_MODELS;
/** The name that the calls of a nested omp have in the ledger. */
const NESTED = "(nested omp)";
const NO_REMOTE_COMPACTION = { enabled: false, v2StreamingEnabled: false };
const UNAVAILABLE = 503;
/** An older omp gives extensions a second copy of pi-ai, whose APIs it does not see. */
const FIRST_TO_LEND_ITS_OWN_AI = 18;

/** For the factory's runs in each subagent. */
const everywhere = globalThis as Record<symbol, Promise<ListedProvider[]> | undefined>;
const LISTED = Symbol.for("lemon-omp.models");

export default async function nested(pi: Api): Promise<void> {
  const hasBridge = process.argv.includes("--lemon-bridge");
  if (!hasBridge) await useGateway(pi, NESTED);
}

/** `usualAgent` is who makes the calls that name nobody. */
export async function useGateway(pi: Api, usualAgent: string): Promise<void> {
  everywhere[LISTED] ??= listModels();
  // The gateway has found the models. omp would ask a dozen sites for more, at each start, since its home is new.
  pi.pi.ModelRegistry.prototype.refreshInBackground = () => {};
  const providers = await everywhere[LISTED];
  for (const { name, host, models } of providers) {
    // omp judges some things by the host. Nothing can be fetched by this scheme, so what bypasses the door fails at once.
    const baseUrl = `gateway://${host}`;
    pi.registerProvider(name, { baseUrl, apiKey: "in-the-gateway", remoteCompaction: NO_REMOTE_COMPACTION, models });
  }
  const apis = new Set(providers.flatMap(({ models }) => models.map(({ api }) => api)));
  const stream = streamerFor(usualAgent);
  const register = (api: string) => ai.registerCustomApi(api, stream);
  takeOver(apis, register);
  // Another extension may have brought one of these APIs meanwhile.
  pi.on("session_start", (_, { modelRegistry }) => {
    takeOver(apis, register);
    if (Number.parseInt(pi.pi.VERSION, 10) >= FIRST_TO_LEND_ITS_OWN_AI) return;
    takeOver(apis, (api) => modelRegistry.registerProvider("lemon-omp", { api, streamSimple: stream }));
  });
}

async function listModels(): Promise<ListedProvider[]> {
  const response = await fetch(`${DOOR}/models`);
  const answer = (await response.json()) as ListedProvider[] | Failure;
  if (Array.isArray(answer)) return answer;
  // If this threw, omp would go on without us, and then complain of our flag.
  console.error(`error: ${answer.failure}`);
  process.kill(process.pid, "SIGKILL");
  return [];
}

type Streamer = (model: Model, prompt: Prompt, options?: StreamOptions) => Stream;

/**
 * omp looks for an extension's API before its own, but keeps the names of its own from being registered. A model must
 * keep that name, because the prompt and the tools depend on it. So the check is answered with no, for these calls alone.
 */
function takeOver(apis: Set<string>, register: (api: string) => void): void {
  const { has } = Set.prototype;
  Set.prototype.has = () => false;
  try {
    for (const api of apis) register(api);
  } finally {
    Set.prototype.has = has;
  }
}

function streamerFor(usualAgent: string): Streamer {
  // Compaction names no agent, but has the conversation's id.
  const agents = new Map<string | undefined, string>();
  return (model, prompt, options = {}) => {
    if (options.subagent && options.sessionId) agents.set(options.sessionId, options.subagent);
    const agent = options.subagent ?? agents.get(options.sessionId) ?? usualAgent;
    const output = ai.createAssistantMessageEventStream();
    void relay(model, prompt, options, agent, output);
    return output;
  };
}

async function relay(model: Model, prompt: Prompt, options: StreamOptions, agent: string, output: Stream) {
  const { signal, wantsChunks } = options;
  const answer = new Answer(model);
  function fail(error: string, errorStatus?: number): void {
    // omp goes by the text when it decides whether to try again.
    const errorMessage = errorStatus && !error.includes(`${errorStatus}`) ? `${errorStatus} ${error}` : error;
    const reason = signal?.aborted ? "aborted" : "error";
    const cause = signal?.aborted ? { errorMessage: "Request was aborted" } : { errorMessage, errorStatus };
    output.push({ type: "error", reason, error: { ...answer.message, stopReason: reason, ...cause } });
  }
  try {
    const call: Call = {
      provider: model.provider,
      model: model.id,
      prompt: packPrompt(prompt),
      options: pick(options, OPTIONS),
      wantsChunks,
    };
    // The gateway times the provider, so bun's own limit is off.
    const request = { method: "POST", body: JSON.stringify(call), signal, timeout: false };
    const response = await fetch(`${DOOR}/call?${new URLSearchParams({ agent })}`, request);
    for await (const text of linesOf(response.body as AsyncIterable<Uint8Array>)) {
      const line: Line = JSON.parse(text);
      if ("chunk" in line) options.onSseEvent?.(line.chunk, model);
      else if ("failure" in line) fail(line.failure, line.status);
      else output.push(answer.unpack(line));
    }
    // A stream that has ended takes nothing more.
    fail("The connection to the model gateway was closed", UNAVAILABLE);
  } catch (error) {
    fail(`The connection to the model gateway failed: ${error}`, UNAVAILABLE);
  }
}
