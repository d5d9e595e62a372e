// Takes out of a worker's call what would have a provider fetch an address, open a file of the account, run a tool of
// its own, or charge more than the meter sees.

import { probe } from "../channel.ts";
import type { Fields, Prompt } from "../types.ts";
import { OPTIONS, pick } from "./wire.ts";

/** OpenRouter's `online` searches the web, and the faster tiers have prices that omp does not always know. */
const CHOICES: Record<string, unknown[]> = {
  openrouterVariant: ["nitro", "floor", "exacto"],
  serviceTier: ["auto", "default", "flex"],
};
/** Of the Responses format. An item with no type is a message. */
const PLAIN_ITEMS: unknown[] = `message reasoning compaction compaction_summary function_call function_call_output
  custom_tool_call custom_tool_call_output computer_call computer_call_output`.split(/\s+/);
const TEXT_PARTS: unknown[] = ["input_text", "output_text", "refusal", "reasoning_text", "summary_text", "text"];
const IMAGE_PARTS: unknown[] = ["input_image", "computer_screenshot"];

export function screenOptions(given: Fields | undefined): Fields {
  const options = Object.entries(pick(given, OPTIONS));
  return Object.fromEntries(options.filter(([name, value]) => CHOICES[name]?.includes(value) ?? true));
}

/** Where it drops a provider's own form of a message, omp builds that anew from the content. */
export function screenPrompt(prompt: Prompt): void {
  for (const message of prompt.messages) {
    const { content, providerPayload, providerMetadata } = message;
    if (Array.isArray(content)) content.forEach(screenBlock);
    if (providerPayload?.items && !providerPayload.items.every(isPlainItem)) message.providerPayload = undefined;
    if (providerMetadata && !isPlainPart(providerMetadata.screenshot)) message.providerMetadata = undefined;
  }
}

function screenBlock(block: Fields): void {
  block.url = undefined;
  block.providerFile = undefined;
  // For Responses, a signature is a whole item in JSON.
  const signature = String(block.thinkingSignature ?? "");
  const item = /^\s*[[{]/.test(signature) && probe(() => JSON.parse(signature));
  if (item && !(item.type === "reasoning" && isPlainItem(item))) block.thinkingSignature = undefined;
}

function isPlainItem({ type = "message", content, output, summary }: Fields): boolean {
  const parts = [content, output, summary].flat().filter((part) => part && typeof part === "object");
  return PLAIN_ITEMS.includes(type) && (parts as Fields[]).every(isPlainPart);
}

function isPlainPart({ type, image_url: address, file_id: file }: Fields = {}): boolean {
  const isInline = typeof address === "string" && address.startsWith("data:") && !file;
  return TEXT_PARTS.includes(type) || (IMAGE_PARTS.includes(type) && isInline);
}
