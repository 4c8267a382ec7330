// The Node build takes these in place of the globals of the same names, which jest's jsdom environment lacks, or has in part.
import { mainRealm } from "./node-sandbox.js";

export const TextEncoder = globalThis.TextEncoder ?? mainRealm().TextEncoder;
export const TextDecoder = globalThis.TextDecoder ?? mainRealm().TextDecoder;
export const URL = "canParse" in globalThis.URL ? globalThis.URL : mainRealm().URL;

/** Looked up at each call, since applications and their tests replace it. */
export const fetch: typeof globalThis.fetch = (input, init) => {
  if (globalThis.fetch !== undefined) return globalThis.fetch(input, init);
  // Node's `fetch` refuses jsdom's signal, so one of Node's follows it.
  const [own, given] = [new (mainRealm().AbortController)(), init?.signal];
  if (given?.aborted) own.abort(given.reason);
  given?.addEventListener("abort", () => own.abort(given.reason), { once: true });
  return mainRealm().fetch(input, { ...init, signal: own.signal });
};
