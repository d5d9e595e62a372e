// What the bridge uses of the packages that omp provides to its extensions.

declare module "@oh-my-pi/pi-ai" {
  type Message = import("./types.ts").Message;

  /** Fills in `usage.cost`. */
  export function calculateCost(model: unknown, usage: object): unknown;
  export function completeSimple(model: unknown, context: object, options: object): Promise<Message>;
  export function createAssistantMessageEventStream(): import("./types.ts").Stream;
  export function validateToolArguments(tool: unknown, call: object): Record<string, unknown>;
}

declare module "@oh-my-pi/pi-coding-agent/config/registry" {
  export const lookup: import("./types.ts").Registry["lookup"];
}
