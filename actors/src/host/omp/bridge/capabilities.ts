// omp's table of what it discovers. Like registry.ts, this file must be loaded only by an omp that has the module.

export { getCapability } from "@oh-my-pi/pi-coding-agent/capability";
