// Keeps a workspace from running code that no approval covers. `workspace_code/guard.rs` does what must come before omp.
//
// omp looks for tools and MCP servers after it has loaded its extensions, so the bridge is in time to leave them out.

import { writeSync } from "node:fs";
import { causeOf, probe, shared } from "./channel.ts";
import type { Found, Provider } from "./discovery.ts";
import { openSettings, override, read } from "./settings.ts";
import type { Api, Settings, ToolCallEvent } from "./types.ts";

/** Given only to an omp that starts in a mode that asks. */
interface Orders {
  /** Files, and folders with all that is in them. */
  trusted: string[];
  /** How omp would come to run the rest. */
  leftOut: ("startup" | "extension" | "tool" | "mcp" | "settings")[];
}

export interface Workspace {
  orders?: Orders;
  /** Why it cannot be kept from running its code. */
  gap?: string;
  /** The settings below, as they were at the start. */
  programs?: Map<string, unknown>;
}

/** The settings that name a program or have omp try one of the workspace's, with values that do neither. */
const HARMLESS: Record<string, unknown> = {
  shellPath: "",
  "python.interpreter": "",
  "eval.js": true,
  "images.urls.enabled": false,
  "images.urls.command": "",
};
const NO_LANGUAGE_SERVERS = "Language servers are off under this approval mode, because they run the workspace's code.";

function asks(): boolean {
  return shared.mode ? shared.mode !== "yolo" : !!shared.workspace?.orders;
}

/** For the moment that omp loads the bridge. It throws, and so stops omp, where orders cannot be carried out. */
export async function guardWorkspace(pi: Api): Promise<void> {
  if (shared.workspace) return;
  const orders: Orders | undefined = JSON.parse(process.env.LEMON_OMP_BRIDGE_GUARD ?? "null") ?? undefined;
  delete process.env.LEMON_OMP_BRIDGE_GUARD;
  shared.workspace = { orders };
  try {
    const settings = pi.pi.Settings.instance;
    await openSettings(settings);
    shared.workspace.programs = settlePrograms(settings, !!orders?.leftOut.includes("settings"));
    keepBunfigFromHelpers();
    // omp 17 would load a second copy of itself for these.
    const discovery = pi.pi.VERSION.startsWith("17.") ? undefined : await import("./discovery.ts");
    if (discovery?.isInUseBy(pi)) {
      discovery.providersOfCode().forEach(filterFindings);
      withholdLanguageServers(discovery.languageServers);
    } else {
      leaveOutBySettings(settings, orders);
    }
  } catch (error) {
    shared.workspace.gap = causeOf(error);
    if (!orders) return;
    // The last such line is the one that is reported, and omp's own names only a flag.
    process.on("exit", () => writeSync(2, `error: the workspace's code cannot be held back: ${causeOf(error)}\n`));
    throw error;
  }
}

/** For an omp whose internals are out of reach. It reads these settings only as it starts. */
function leaveOutBySettings(settings: Settings, orders: Orders | undefined): void {
  if (!orders) throw new Error("this omp must be started in a mode that asks, so resume the session in one");
  if (orders.leftOut.includes("tool")) throw new Error("this omp cannot leave its tools out, so run `lemon-omp trust`");
  for (const name of ["enabled", "formatOnWrite", "diagnosticsOnWrite", "diagnosticsOnEdit"]) {
    override(settings, `lsp.${name}`, false);
  }
  if (orders.leftOut.length > 0 || orders.trusted.length === 0) override(settings, "mcp.enableProjectConfig", false);
}

/** For the moment before a tool call. It gives a reason to block that, and throws where the workspace cannot be held back. */
export function holdWorkspace(call: ToolCallEvent): string | undefined {
  const { workspace, settings } = shared;
  if (!workspace || !settings || !asks()) return undefined;
  if (workspace.gap) throw new Error(`the workspace's own code cannot be held back: ${workspace.gap}`);
  for (const [name, value] of workspace.programs ?? []) override(settings, name, value);
  const isLsp = call.toolName === "lsp" || (call.toolName === "write" && /xd:\/\/\W*lsp/i.test(`${call.input?.path}`));
  return isLsp ? NO_LANGUAGE_SERVERS : undefined;
}

function settlePrograms(settings: Settings, areUntrusted: boolean): Map<string, unknown> {
  const programs = new Map<string, unknown>();
  for (const [name, harmless] of Object.entries(HARMLESS)) {
    // An older omp has not all of them.
    if (!probe(() => [read(settings, name)])) continue;
    if (areUntrusted) override(settings, name, harmless);
    programs.set(name, read(settings, name) ?? harmless);
  }
  return programs;
}

function isTrusted({ _source: { path } }: Found): boolean {
  const orders = shared.workspace?.orders;
  return !orders || orders.trusted.some((trusted) => path === trusted || path.startsWith(`${trusted}/`));
}

/** The workspace gives what is trusted at the start. Nothing is added later, when the worker may have written it. */
function filterFindings(provider: Provider): void {
  const load = provider.load.bind(provider);
  let workspaces: Found[] = [];
  let users: Found[] | undefined;
  provider.load = async (context) => {
    const result = await load(context);
    const isWorkspaces = (item: Found) => item._source?.level === "project";
    if (!shared.mode) workspaces = result.items.filter(isWorkspaces).filter(isTrusted);
    users ??= result.items.filter((item) => !isWorkspaces(item));
    return asks() ? { ...result, items: [...workspaces, ...users] } : result;
  };
}

/** omp starts one at each edit. It prefers the workspace's own copy, and many run the project's build scripts. */
function withholdLanguageServers(byFolder: Map<string, unknown>): void {
  const get = byFolder.get.bind(byFolder);
  byFolder.get = (folder) => (asks() ? { servers: {} } : get(folder));
}

/** omp starts itself again for some jobs, and bun would then read the workspace's `bunfig.toml` and `.env`. */
function keepBunfigFromHelpers(): void {
  const { Bun } = globalThis as unknown as { Bun: { main: string; spawn(...parameters: unknown[]): unknown } };
  const spawn = Bun.spawn;
  const guarded = (command: string[]): string[] =>
    asks() && command[1] === Bun.main
      ? [command[0], "--config=/dev/null", "--no-env-file", ...command.slice(1)]
      : command;
  Bun.spawn = (first, ...rest) => {
    const options = first as { cmd: string[] };
    return spawn(Array.isArray(first) ? guarded(first) : { ...options, cmd: guarded(options.cmd) }, ...rest);
  };
}
