// omp reads the AGENTS.md of each folder between a repository and the home folder. A sandbox has another home, so
// there omp must be told where the user's is.

import type { Api, Session } from "./types.ts";

const SEARCH_UPWARD = ["agents-md", "claude-md"];
const FIRST_WITH_CAPABILITIES = 18;

export async function readContextAbove(pi: Api, session: Session): Promise<void> {
  const home = process.env.LEMON_OMP_USER_HOME;
  if (!home || !(Number.parseInt(pi.pi.VERSION, 10) >= FIRST_WITH_CAPABILITIES)) return;
  const { getCapability } = await import("./capabilities.ts");
  for (const provider of getCapability("context-files").providers) {
    if (!SEARCH_UPWARD.includes(provider.id)) continue;
    const { load } = provider;
    provider.load = (context) => load({ ...context, home });
  }
  await session.refreshBaseSystemPrompt();
}
