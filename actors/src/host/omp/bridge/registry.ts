// The registry of settings, which only omp 18.3 and later have.
//
// This file must be loaded only there. Bun resolves each package that a loaded file names, even in an `import()` that
// never runs, and it downloads from npm the ones that it cannot find.

export { lookup } from "@oh-my-pi/pi-coding-agent/config/registry";
