// The internals with which omp finds a workspace's code. They are apart so that the bridge loads on an omp that lacks them.

import { getCapability } from "@oh-my-pi/pi-coding-agent/capability";
import { LspTool } from "@oh-my-pi/pi-coding-agent/lsp/tool";
import type { Api } from "./types.ts";

export { configCache as languageServers } from "@oh-my-pi/pi-coding-agent/lsp/config";

export interface Found {
  _source: { path: string; level: string };
}

export interface Provider {
  id: string;
  load(context: object): Promise<{ items: Found[] }>;
}

/** Whether these modules are the running omp's, and not copies that were loaded from its sources. */
export function isInUseBy(pi: Api): boolean {
  return LspTool === pi.pi.LspTool;
}

export function providersOfCode(): Provider[] {
  return ["tools", "mcps", "hooks", "extension-modules"].flatMap((kind) => getCapability(kind).providers);
}
