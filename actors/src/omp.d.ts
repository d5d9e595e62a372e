// What the bridge uses of the packages that omp provides to its extensions.
declare module "@oh-my-pi/pi-ai" {
  /** Fills in `usage.cost`. */
  export function calculateCost(model: unknown, usage: object): unknown;
}
