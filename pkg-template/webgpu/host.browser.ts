// Pages and workers. The wasm is inline, as the core's is.
import wasm from "../generated/webgpu_bg.wasm";
import { unpack } from "../runtime/unpack.js";
import type { Waits } from "./wait.js";

/** The compiled `webgpu` crate. */
export const readWebgpu = (): Uint8Array<ArrayBuffer> => unpack(wasm);

/** In milliseconds: for how long a wait asks for its answer, and for how long if the last wait outlasted that. */
const ASKS_FOR = 5;
const ASKS_BRIEFLY = 1;
/** This ends the asking in a host that replies within the same task, where the answer could not arrive. */
const MOST_ASKS = 128;

/**
 * Chromium looks for finished work every 2 ms, and whenever the page sends it something. So a wait starts by sending an
 * empty error scope, which gets a reply at once, and another after each reply. The page's thread sleeps in between, so
 * it takes no time from the GPU's process where cores are few. A long wait gives that up.
 */
export async function attend(waits: Waits): Promise<void> {
  for (let asks = 0; waits.count > 0 && asks < MOST_ASKS; asks++) {
    if (performance.now() - waits.since > (waits.lastLength > ASKS_FOR ? ASKS_BRIEFLY : ASKS_FOR)) return;
    waits.device.pushErrorScope("out-of-memory");
    await waits.device.popErrorScope().catch(() => {});
  }
}

// Workers have the Cache API too, unlike `localStorage`. Its keys are addresses, which are never fetched.
const CACHE = "margay-webgpu";
const addressOf = (name: string): string => `https://margay.invalid/${name}`;

/** What `storeText` stored under a name, in this visit or an earlier one. */
export const loadText = async (name: string): Promise<string> =>
  (await caches.match(addressOf(name), { cacheName: CACHE }))?.text() ?? "";

export const storeText = async (name: string, text: string): Promise<void> =>
  (await caches.open(CACHE)).put(addressOf(name), new Response(text));
