// The scripts' `base-url` and `api-key`, as a provider of omp's; and how a provider is paid.

import { probe } from "./channel.ts";
import type { Options } from "./protocol.d.ts";
import type { Api, Context, ModelRegistry } from "./types.ts";

export function applyProvider(pi: Pick<Api, "registerProvider">, options: Options): void {
  const [, provider, id] = /^([^/]+)\/(.+)$/.exec(options.model ?? "") ?? [];
  const baseUrl = options["base-url"] ?? undefined;
  const apiKey = options["api-key"] ?? undefined;
  if (provider === "custom") {
    const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
    const model = { id, name: id, reasoning: false, input: ["text"], cost, contextWindow: 128_000, maxTokens: 16_384 };
    pi.registerProvider(provider, { baseUrl, apiKey: apiKey ?? "none", api: "openai-completions", models: [model] });
  } else if (provider && (baseUrl || apiKey)) {
    pi.registerProvider(provider, { baseUrl, apiKey });
  }
}

/** omp has chosen the session's model before it hears of the provider's new address. */
export async function rebindModel(pi: Api, { model, modelRegistry }: Context): Promise<void> {
  const listed = model && modelRegistry.find(model.provider, model.id);
  if (!listed || listed.baseUrl === model.baseUrl) return;
  const level = pi.getThinkingLevel();
  await pi.setModel(listed);
  pi.setThinkingLevel(level);
}

function logIns({ authStorage }: ModelRegistry, provider: string) {
  const stored = probe(() => authStorage.listStoredCredentials?.(provider) ?? authStorage.credentials?.list(provider));
  return (stored ?? []).map(({ credential }) => credential).filter(({ type }) => type === "oauth");
}

/** Some providers' keys are JSON that holds the token. */
export function isKeyOfLogIn(registry: ModelRegistry, provider: string, key: string | undefined): boolean {
  return logIns(registry, provider).some(({ access }) => access && (key === access || key?.includes(`"${access}"`)));
}

/**
 * For a call whose key we did not see. A key in `models.yml` comes before a log-in, and any key takes the place of one
 * that omp could not refresh.
 */
export function isSubscription(registry: ModelRegistry, provider: string): boolean {
  const { authStorage } = registry;
  const origin = authStorage.keys?.source(provider) ?? authStorage.getCredentialOrigin?.(provider);
  return origin?.kind === "oauth" && logIns(registry, provider).some(({ expires = 0 }) => expires > Date.now());
}
