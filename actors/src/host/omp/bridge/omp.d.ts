// What the bridge uses of the packages that omp provides to its extensions.

declare module "@oh-my-pi/pi-ai" {
  type Message = import("./types.ts").Message;

  /** Fills in `usage.cost`. */
  export function calculateCost(model: unknown, usage: object): unknown;
  export function completeSimple(model: unknown, context: object, options: object): Promise<Message>;
  export function createAssistantMessageEventStream(): import("./types.ts").Stream;
  export function registerCustomApi(api: string, streamSimple: unknown): void;
  export function streamSimple(model: unknown, context: object, options: object): import("./types.ts").Stream;
  export function toolWireSchema(tool: object): object;
  export function validateToolArguments(tool: unknown, call: object): Record<string, unknown>;
}

declare module "@oh-my-pi/pi-coding-agent/config/registry" {
  export const lookup: import("./types.ts").Registry["lookup"];
}

declare module "@oh-my-pi/pi-coding-agent/capability" {
  export function getCapability(id: string): { providers: import("./discovery.ts").Provider[] };
}

declare module "@oh-my-pi/pi-coding-agent/lsp/config" {
  export const configCache: Map<string, unknown>;
}

declare module "@oh-my-pi/pi-coding-agent/lsp/tool" {
  export const LspTool: unknown;
}

declare module "@oh-my-pi/pi-ai/providers/cowork-fetch" {
  export const coworkFetch: typeof fetch;
}

/** It also exports the symbols. */
declare module "@oh-my-pi/pi-ai/utils/block-symbols" {
  export function setStreamingPartialJson(block: object, json: string): void;
}

declare module "@oh-my-pi/pi-utils" {
  export function parseStreamingJsonThrottled(
    json: string,
    parsedLength: number,
  ): { value: Record<string, unknown>; parsedLen: number } | null;
}
