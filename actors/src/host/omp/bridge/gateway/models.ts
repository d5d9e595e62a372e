// The models that the gateway has a key for, and what a worker may know of them.

import { probe } from "../channel.ts";
import type { GatewaySetup } from "../protocol.d.ts";
import { applyProvider } from "../provider.ts";
import type { Api, Model, ModelRegistry } from "../types.ts";
import { type ListedProvider, pick } from "./wire.ts";

/** These run tools where they are called, and make requests that the meter cannot see. */
const AGENT_APIS = ["cursor-agent", "devin-agent", "gitlab-duo-agent"];
/** An address, a header or a request's extra body may hold a key, so none is here. */
const HARMLESS_FIELDS =
  `id name api reasoning thinking input imageInputDecoder tokenizer supportsTools cost contextWindow
  maxTokens omitMaxOutputTokens contextPromotionTarget compactionModel premiumMultiplier`.split(/\s+/);
const DISCOVERY_PATIENCE_MS = 5000;

export class Models {
  /** Those of the last list. */
  #providers?: Set<string>;

  private constructor(readonly registry: ModelRegistry) {}

  static async open({ pi }: Api, setup: GatewaySetup): Promise<Models> {
    const registry = new pi.ModelRegistry(await pi.discoverAuthStorage());
    if (setup.extensions) await pi.loadCliExtensionProviders(registry, pi.Settings.instance, process.cwd());
    applyProvider(registry, setup.provider);
    return new Models(registry);
  }

  /** As of now: the user may have logged in, or started a local server. */
  async list(): Promise<ListedProvider[]> {
    const { registry } = this;
    const { authStorage } = registry;
    await (authStorage.credentials ?? authStorage).reload();
    const patience = new Promise((resolve) => setTimeout(resolve, DISCOVERY_PATIENCE_MS));
    await Promise.race([this.#discover(), patience]);
    const available = registry.getAvailable().filter(canBeMetered);
    const byProvider = Map.groupBy(available, (model) => model.provider);
    this.#providers = new Set(byProvider.keys());
    return [...byProvider].map(([name, models]) => ({ name, host: hostOf(models[0]), models: models.map(describe) }));
  }

  async find(provider: string, id: string): Promise<Model> {
    if (!this.#providers) await this.list();
    const model = this.#providers?.has(provider) ? this.registry.find(provider, id) : undefined;
    if (model && canBeMetered(model)) return model;
    throw new Error(`The model gateway has no model ${provider}/${id}; \`lemon-omp models\` lists those with a key`);
  }

  /** Only where it can find something: to refresh all of omp's providers takes most of a second. */
  async #discover(): Promise<void> {
    const { registry } = this;
    const withKeys = registry.getAvailable().map((model) => model.provider);
    const providers = new Set([...withKeys, ...registry.getDiscoverableProviders()]);
    await Promise.allSettled([...providers].map((name) => registry.refreshProvider(name, "online-if-uncached")));
  }
}

function canBeMetered(model: Model): boolean {
  return !AGENT_APIS.includes(model.api);
}

function hostOf(model: Model): string {
  return probe(() => new URL(model.baseUrl).hostname) || "unknown";
}

function describe(model: Model): ListedProvider["models"][number] {
  const switches = Object.entries(model.compatConfig ?? {}).filter(([, value]) => typeof value === "boolean");
  return { ...pick(model, HARMLESS_FIELDS), api: model.api, compat: Object.fromEntries(switches) };
}
