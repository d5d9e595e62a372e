// Model calls: the scripts' hooks around each of the loop's, and the single call of `complete`.

import * as ai from "@oh-my-pi/pi-ai";
import { type AgentState, causeOf, hook, isUsed, probe, shared } from "./channel.ts";
import { blocksOf, fromChat, noUsage, textOf, toChat } from "./messages.ts";
import type { ChatMessage, Completion, CompletionRequest } from "./protocol.d.ts";
import type { Agent, Message, Model, Prompt, Stream, StreamOptions } from "./types.ts";
import { mayCall, reportCall } from "./usage.ts";

/** A model call as scripts see it. */
interface Request {
  model: string;
  system: string;
  messages: ChatMessage[];
  tools: string[];
}

interface ModelCall {
  model: Model;
  prompt: Prompt;
  options: StreamOptions;
}

function describe({ model, prompt }: ModelCall): Request {
  return {
    model: `${model.provider}/${model.id}`,
    system: (prompt.systemPrompt ?? []).join("\n\n"),
    messages: prompt.messages.map(toChat),
    tools: (prompt.tools ?? []).map((tool) => tool.name),
  };
}

async function findModel(selector?: string | null): Promise<[Model, string | undefined]> {
  const model = selector ? shared.context?.models.resolve(selector) : shared.context?.model;
  if (!model) throw new Error(`omp has no model ${selector ?? "for this session"}`);
  return [model, await shared.context?.modelRegistry.getApiKey(model)];
}

/** What a script has left as it was stays omp's own object, so that the provider's cache still fits. */
async function withRequest(call: ModelCall, request: Partial<Request>): Promise<ModelCall> {
  let { model, options } = call;
  const prompt = { ...call.prompt };
  if (request.model && request.model !== `${model.provider}/${model.id}`) {
    const [other, apiKey] = await findModel(request.model);
    model = other;
    options = { ...options, apiKey };
  }
  const { system, messages, tools } = request;
  if (system !== undefined && system !== (prompt.systemPrompt ?? []).join("\n\n")) prompt.systemPrompt = [system];
  if (messages) prompt.messages = fromChat(messages, model, prompt.messages);
  if (tools) prompt.tools = prompt.tools?.filter((tool) => tools.includes(tool.name));
  return { model, prompt, options };
}

/** Other APIs sign their reasoning, and some providers refuse a request without it. */
function withoutReasoning(call: ModelCall): ModelCall {
  const { api, compat = {} } = call.model;
  const isRequired = Object.entries(compat).some(([name, is]) => is && /^requires(Reasoning|Thinking)/.test(name));
  const isUnwanted = shared.manifest.options["send-reasoning?"] === false;
  if (!isUnwanted || api !== "openai-completions" || isRequired) return call;
  const messages = call.prompt.messages.map((message) => {
    const content = blocksOf(message.content).filter((block) => block.type !== "thinking");
    return content.length < blocksOf(message.content).length ? { ...message, content } : message;
  });
  return { ...call, prompt: { ...call.prompt, messages } };
}

/** One batch is with the script at a time, so a slow one holds up no stream. */
function withChunkHook(call: ModelCall, subagent?: string): ModelCall {
  if (!isUsed("on-chunk")) return call;
  let chunks: unknown[] = [];
  let sending: Promise<unknown> = Promise.resolve();
  function onSseEvent(event: { data: string }, ...rest: unknown[]): void {
    call.options.onSseEvent?.(event, ...rest);
    const chunk = probe(() => JSON.parse(event.data));
    if (chunk === undefined) return;
    chunks.push(chunk);
    const isBatchOnItsWay = chunks.length > 1;
    if (isBatchOnItsWay) return;
    sending = sending.then(() => {
      const batch = chunks;
      chunks = [];
      // The hook only watches, and lemon-omp reports its failure.
      return hook("on-chunk", batch, { subagent }).catch(() => {});
    });
  }
  return { ...call, options: { ...call.options, onSseEvent, wantsChunks: true } };
}

function report({ provider, model, usage }: Message, subagent?: string): void {
  reportCall({ subagent, provider, model, usage });
}

/**
 * The answer of `call-model`, or a message that holds its error. It bears the usage of the last call made; the
 * earlier ones are reported here.
 */
async function callThroughHook(
  call: ModelCall,
  subagent: string | undefined,
  send: (call: ModelCall) => Promise<Message>,
): Promise<Message> {
  let last: Message | undefined;
  async function proceed(request: Request): Promise<ChatMessage> {
    if (last) {
      report(last, subagent);
      last = undefined;
      // The script holds the result of its earlier call, so this is no place to park.
      if (!(await mayCall(subagent, true))) throw new Error("a limit of the session is reached");
    }
    last = await send(await withRequest(call, request));
    if (last.stopReason === "error" || last.stopReason === "aborted")
      throw new Error(last.errorMessage ?? last.stopReason);
    return toChat(last);
  }
  const { signal } = call.options;
  const [empty] = fromChat([{ role: "assistant" }], call.model);
  try {
    const answer = await hook<ChatMessage, Request>("call-model", [describe(call)], { signal, subagent, proceed });
    const [message] = fromChat([{ ...answer, role: "assistant" }], call.model, last ? [last] : []);
    const { api, provider, model, usage } = last ?? empty;
    return { ...message, api, provider, model, usage };
  } catch (error) {
    // omp knows the provider's own errors, and may try again.
    if (last?.errorMessage && causeOf(error).includes(last.errorMessage)) return last;
    const stopReason = signal?.aborted ? "aborted" : "error";
    return {
      ...(last ?? empty),
      content: [],
      stopReason,
      errorMessage: causeOf(error),
      usage: last?.usage ?? noUsage(),
    };
  }
}

async function applyRequestHooks(original: ModelCall, state: AgentState): Promise<ModelCall> {
  const options = { signal: original.options.signal, subagent: state.subagent };
  let call = original;
  if (isUsed("system-prompt")) {
    call = await withRequest(call, {
      system: await hook("system-prompt", [(call.prompt.systemPrompt ?? []).join("\n\n")], options),
    });
  }
  const names = (call.prompt.tools ?? []).map((tool) => tool.name);
  const offered = isUsed("tools") ? await hook<string[]>("tools", [names], options) : names;
  state.hidden = new Set(names.filter((name) => !offered.includes(name)));
  if (state.hidden.size) call = await withRequest(call, { tools: offered });
  return isUsed("build-request") ? withRequest(call, await hook("build-request", [describe(call)], options)) : call;
}

export function wrapModelCalls({ session: { agent } }: Agent, state: AgentState, beforeEach: () => unknown): true {
  const stream = agent.streamFn.bind(agent);
  function begin(call: ModelCall): Stream | Promise<Stream> {
    const { model, prompt, options } = withChunkHook(withoutReasoning(call), state.subagent);
    return stream(model, prompt, { ...options, subagent: state.subagent });
  }
  agent.streamFn = async (model, prompt, options) => {
    await beforeEach();
    const call = await applyRequestHooks({ model, prompt, options }, state);
    if (!isUsed("call-model")) return begin(call);
    const output = ai.createAssistantMessageEventStream();
    let hasStarted = false;
    async function send(call: ModelCall): Promise<Message> {
      const input = await begin(call);
      for await (const event of input) {
        // omp must see one start and one end, however many calls the script makes.
        const isEnd = event.type === "done" || event.type === "error";
        const isSecondStart = event.type === "start" && hasStarted;
        if (!isEnd && !isSecondStart) output.push(event);
        hasStarted ||= event.type === "start";
      }
      return input.result();
    }
    void callThroughHook(call, state.subagent, send).then((message) => {
      const reason = message.stopReason;
      output.push(
        reason === "error" || reason === "aborted"
          ? { type: "error", reason, error: message }
          : { type: "done", reason, message },
      );
    });
    return output;
  };
  return true;
}

/** The name that its calls have in the ledger. */
const COMPLETE = "(complete)";

export async function complete(request: CompletionRequest, signal: AbortSignal): Promise<Completion> {
  const [model, apiKey] = await findModel(request.model);
  const prompt = {
    systemPrompt: request.system ? [request.system] : [],
    messages: fromChat(request.messages, model),
  };
  const call = { model, prompt, options: { apiKey, signal, subagent: COMPLETE } };
  const send = ({ model, prompt, options }: ModelCall): Promise<Message> => ai.completeSimple(model, prompt, options);
  const answer = await (isUsed("call-model") ? callThroughHook(call, COMPLETE, send) : send(call));
  report(answer, COMPLETE);
  if (answer.stopReason === "error" || answer.stopReason === "aborted")
    throw new Error(answer.errorMessage ?? answer.stopReason);
  return { text: textOf(answer.content) };
}
