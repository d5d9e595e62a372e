// Tells when a session can be parked with nothing lost, and takes up one that was.

import { probe } from "./channel.ts";
import type { Session } from "./types.ts";

/** Whether a subagent is at work, or omp holds a result of background work that the model has not got. */
export function areResultsDue(session: Session): boolean {
  const isDue = probe(() => {
    const jobs = session.asyncJobManager;
    const hasSubagents = jobs.getRunningJobs().some((job) => job.type === "task");
    return hasSubagents || jobs.hasPendingDeliveries() || session.yieldQueue.has("async-result");
  });
  return isDue ?? false;
}

export async function addNote(session: Session, content: string): Promise<void> {
  await session.sendCustomMessage({ customType: "lemon-omp", content, display: true });
}

/** It returns as the loop begins. */
export function goOn(session: Session): void {
  const last = session.messages.at(-1);
  if (!last || last.role === "assistant") throw new Error("the model has had the last word");
  session.agent.continue().catch((error) => console.error(error));
}
