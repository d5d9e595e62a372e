// What one request to a provider has cost so far.

import * as ai from "@oh-my-pi/pi-ai";
import { probe } from "../channel.ts";
import { noUsage } from "../messages.ts";
import type { CallReport } from "../protocol.d.ts";
import type { Message, Model, Prompt, Usage } from "../types.ts";

const LETTERS_PER_TOKEN = 4;
const LETTERS_PER_IMAGE = 1500 * LETTERS_PER_TOKEN;

type Tokens = Partial<Pick<Usage, "input" | "output" | "cacheRead" | "cacheWrite">>;

/** The usage of Chat Completions, of Responses and of Anthropic, in one. */
interface RawUsage {
  prompt_tokens?: number;
  completion_tokens?: number;
  prompt_tokens_details?: { cached_tokens?: number };
  input_tokens?: number;
  output_tokens?: number;
  input_tokens_details?: { cached_tokens?: number };
  cache_read_input_tokens?: number;
  cache_creation_input_tokens?: number;
}

interface Chunk {
  type?: string;
  error?: unknown;
  usage?: RawUsage;
  message?: { usage?: RawUsage };
  response?: { usage?: RawUsage; error?: unknown };
}

function tokensIn(usage: RawUsage): Tokens {
  const cachedInput = (usage.prompt_tokens_details ?? usage.input_tokens_details)?.cached_tokens;
  const input = usage.prompt_tokens ?? usage.input_tokens;
  const tokens = {
    input: input && input - (cachedInput ?? 0),
    output: usage.completion_tokens ?? usage.output_tokens,
    cacheRead: cachedInput ?? usage.cache_read_input_tokens,
    cacheWrite: usage.cache_creation_input_tokens,
  };
  return Object.fromEntries(Object.entries(tokens).filter(([, count]) => typeof count === "number" && count > 0));
}

/** How long a call is, with each image at a flat rate. */
export interface Size {
  letters: number;
  hasImages: boolean;
}

export function sizeOf(body: string, { messages }: Prompt): Size {
  const blocks = messages.flatMap(({ content }) => (Array.isArray(content) ? content : []));
  const images = blocks.flatMap((block) =>
    block.type === "image" && typeof block.data === "string" ? block.data : [],
  );
  const excess = images.reduce((sum, image) => sum + image.length - LETTERS_PER_IMAGE, 0);
  return { letters: body.length - excess, hasImages: images.length > 0 };
}

/** omp tells the usage only of a call's last request, and only if that ends well. So this reads the stream as well. */
export class Tally {
  #reported: Tokens = {};
  /** The provider has reported what it wrote. Anthropic's first report is only of what it read. */
  #isFinal = false;
  #lettersRead: number;
  #lettersWritten = 0;
  #hasFailed = false;
  #ompsUsage?: Usage;

  constructor(
    readonly model: Model,
    readonly size: Size,
    public isSubscription: boolean,
  ) {
    this.#lettersRead = size.letters;
  }

  /** It is nearer to what the model reads than the call is. But each provider has its own form for an image. */
  noteRequest(body: string): void {
    if (!this.size.hasImages) this.#lettersRead = body.length;
  }

  noteChunk(data: string): void {
    if (!/"usage": ?\{|"error"/.test(data)) return;
    const chunk: Chunk = probe(() => JSON.parse(data)) ?? {};
    const usage = chunk.usage ?? chunk.response?.usage ?? chunk.message?.usage;
    const tokens = usage ? tokensIn(usage) : {};
    Object.assign(this.#reported, tokens);
    this.#isFinal ||= tokens.output !== undefined && chunk.type !== "message_start";
    this.#hasFailed ||= chunk.type === "error" || !!chunk.error || !!chunk.response?.error;
  }

  noteDelta(delta: string): void {
    this.#lettersWritten += delta.length;
  }

  /** The provider was not reached, or has turned the request down. */
  noteFailure(): void {
    this.#hasFailed = true;
  }

  /** omp's figure knows more than ours, such as a provider's own price. */
  noteEnd({ usage }: Message): void {
    const isHalfReported = !this.#isFinal && Object.keys(this.#reported).length > 0;
    if (usage?.totalTokens && !isHalfReported) this.#ompsUsage = usage;
  }

  report(): CallReport {
    const { provider, id: model } = this.model;
    const isEstimate = !this.#ompsUsage && !this.#isFinal;
    return {
      provider,
      model,
      usage: this.#ompsUsage ?? this.#usage(),
      isEstimate,
      isSubscription: this.isSubscription,
    };
  }

  #usage(): Usage {
    const usage = { ...noUsage(), ...this.#reported };
    const isInputReported = usage.input + usage.cacheRead + usage.cacheWrite > 0;
    const wasServed = !this.#hasFailed || isInputReported || this.#lettersWritten > 0;
    if (!wasServed) return noUsage();
    if (!isInputReported) usage.input = Math.ceil(this.#lettersRead / LETTERS_PER_TOKEN);
    if (!this.#isFinal) usage.output = Math.max(usage.output, Math.ceil(this.#lettersWritten / LETTERS_PER_TOKEN));
    usage.totalTokens = usage.input + usage.output + usage.cacheRead + usage.cacheWrite;
    ai.calculateCost(this.model, usage);
    return usage;
  }
}
