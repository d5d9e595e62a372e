// Between omp's messages and OpenAI's, one for one.

import { shared } from "./channel.ts";
import type { Block, Message, Model } from "./types.ts";

type Part = { type: "text"; text: string } | { type: "image_url"; image_url: { url: string } };

export interface ChatMessage {
  role: string;
  content?: string | Part[] | null;
  tool_calls?: { id: string; type?: "function"; function: { name: string; arguments: string } }[];
  tool_call_id?: string;
  reasoning_content?: string;
}

export function blocksOf(content: Message["content"]): Block[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

export function textOf(content: Message["content"]): string {
  return blocksOf(content)
    .flatMap((block) => (block.type === "text" ? [block.text] : []))
    .join("\n");
}

function showsReasoning(): boolean {
  return shared.manifest.options["send-reasoning?"] === true;
}

export function toChat(message: Message): ChatMessage {
  const blocks = blocksOf(message.content);
  const parts = blocks.flatMap((block): Part[] => {
    if (block.type === "image")
      return [{ type: "image_url", image_url: { url: `data:${block.mimeType};base64,${block.data}` } }];
    return block.type === "text" ? [{ type: "text", text: block.text }] : [];
  });
  const calls = blocks.filter((block) => block.type === "toolCall");
  const thoughts = blocks.flatMap((block) => (block.type === "thinking" && showsReasoning() ? [block.thinking] : []));
  const text = textOf(blocks) || (message.role === "assistant" ? null : "");
  return {
    role: message.role === "toolResult" ? "tool" : message.role,
    content: parts.some((part) => part.type === "image_url") ? parts : text,
    tool_calls: calls.length
      ? calls.map(({ id, name, arguments: input }) => ({
          id,
          type: "function",
          function: { name, arguments: JSON.stringify(input) },
        }))
      : undefined,
    tool_call_id: message.toolCallId,
    reasoning_content: thoughts.join("\n") || undefined,
  };
}

/** Equal for equal messages, whatever order a script has put their keys in. */
function identity(message: ChatMessage): string {
  const keys =
    "role content type text image_url url tool_calls id function name arguments tool_call_id reasoning_content";
  return JSON.stringify(message, keys.split(" "));
}

export function noUsage(): NonNullable<Message["usage"]> {
  const counts = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  return { ...counts, totalTokens: 0, cost: { ...counts, total: 0 } };
}

function toBlock(part: Part): Block {
  if (part.type === "text") return part;
  const [, mimeType, data] = /^data:([^;,]+);base64,(.*)$/s.exec(part.image_url.url) ?? [];
  if (!data) throw new Error("an image must be a data: URL in base64");
  return { type: "image", mimeType, data };
}

/** A message that is one of `originals` is that very one, with its signatures and details. */
export function fromChat(messages: ChatMessage[], model: Model | undefined, originals: Message[] = []): Message[] {
  const known = Map.groupBy(originals, (message) => identity(toChat(message)));
  const toolNames = new Map(
    messages.flatMap(({ tool_calls }) => tool_calls ?? []).map((call) => [call.id, call.function.name]),
  );
  return messages.map((message, index) => {
    const original = known.get(identity(message))?.shift();
    if (original) return original;
    const { role, tool_calls: calls = [], tool_call_id: toolCallId, reasoning_content: thinking } = message;
    const content =
      typeof message.content === "string" ? blocksOf(message.content) : (message.content ?? []).map(toBlock);
    // omp tells messages apart by their times.
    const timestamp = Date.now() - messages.length + index;
    if (role === "user" || role === "developer") return { role, content, timestamp };
    if (role === "tool") {
      return {
        role: "toolResult",
        toolCallId,
        toolName: toolNames.get(toolCallId ?? ""),
        content,
        isError: false,
        timestamp,
      };
    }
    if (role !== "assistant") throw new Error(`a message cannot have the role ${role}`);
    if (thinking) content.unshift({ type: "thinking", thinking, thinkingSignature: "reasoning_content" });
    for (const { id, function: call } of calls) {
      content.push({ type: "toolCall", id, name: call.name, arguments: JSON.parse(call.arguments) });
    }
    const maker = { api: model?.api, provider: model?.provider, model: model?.id };
    return { role, content, ...maker, usage: noUsage(), stopReason: calls.length ? "toolUse" : "stop", timestamp };
  });
}
