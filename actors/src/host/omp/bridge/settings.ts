// Reads and overrides omp's settings. Up to 18.2 they are reached by name, and from 18.3 through a registry.

import { isDeepStrictEqual } from "node:util";
import { areFunctions, shared } from "./channel.ts";
import type { Fields, Layer, Setting, Settings } from "./types.ts";

/** Loads what this version of omp needs for the functions below. */
export async function openSettings(settings: Settings): Promise<void> {
  if (!areFunctions(settings.get, settings.override)) {
    shared.registry = await import("./registry.ts");
  } else if (!areFunctions(settings.getGlobalSettings, settings.getProjectSettings)) {
    shared.userSettings = await settings.constructor.loadReadOnly({ cwd: "/", agentDir: settings.getAgentDir() });
  }
}

function named(name: string): Setting {
  const byName: Setting = {
    get: (settings) => settings.get(name),
    override: (settings, value) => settings.override(name, value),
  };
  return shared.registry?.lookup(name) ?? byName;
}

export function read(settings: Settings, name: string): unknown {
  return named(name).get(settings);
}

/** What the user's files say of approvals, and what the workspace's do. */
export function layersOf(settings: Settings): { user: Layer; workspace: Layer } {
  const { userSettings } = shared;
  if (!userSettings) return { user: settings.getGlobalSettings(), workspace: settings.getProjectSettings() };

  // omp 17 shows only the sum of its files. What is not in the user's counts as the workspace's.
  const toolsOf = (source: Settings): Layer["tools"] => ({
    approvalMode: read(source, "tools.approvalMode"),
    approval: read(source, "tools.approval") as Fields,
  });
  const patternsOf = (source: Settings): unknown[] => [read(source, "bash.patterns")].flat();
  const own = patternsOf(userSettings);
  const added = patternsOf(settings).filter((pattern) => !own.some((it) => isDeepStrictEqual(it, pattern)));
  return {
    user: { tools: toolsOf(userSettings), bash: { patterns: own } },
    workspace: { tools: toolsOf(settings), bash: { patterns: added } },
  };
}

/** The value then outranks every file, also one that omp reads again. It throws unless omp has taken the value. */
export function override(settings: Settings, name: string, value: unknown, holds = isDeepStrictEqual): void {
  named(name).override(settings, value);
  if (!holds(read(settings, name), value)) throw new Error(`omp did not take the setting ${name}`);
}
