// Pages and workers. The wasm is inline, as the core's is.
import wasm from "../generated/webgpu_bg.wasm";
import { unpack } from "../runtime/unpack.js";
import type { Waits } from "./wait.js";

/** The compiled `webgpu` crate. */
export const readWebgpu = (): Uint8Array<ArrayBuffer> => unpack(wasm);

/** In milliseconds: for how long a wait asks for its answer, for how long if the last wait outlasted that, and how often. */
const ASKS_FOR = 5;
const ASKS_BRIEFLY = 1;
const ASKS_EVERY = 0.1;

/**
 * Chromium looks for finished work every 2 ms, and whenever the page sends it something. So a wait starts by asking
 * again and again, in tasks that let the page's other work through. That keeps a core busy, so a long wait gives it up.
 */
export function attend(waits: Waits): Promise<void> {
  const { port1, port2 } = new MessageChannel();
  let asked = performance.now();
  return new Promise((resolve) => {
    port1.onmessage = () => {
      const [now, limit] = [performance.now(), waits.lastLength > ASKS_FOR ? ASKS_BRIEFLY : ASKS_FOR];
      if (waits.count === 0 || now - waits.since > limit) return resolve(port1.close());
      if (now - asked >= ASKS_EVERY) {
        waits.queue.onSubmittedWorkDone().catch(() => {});
        asked = now;
      }
      port2.postMessage(null);
    };
    port2.postMessage(null);
  });
}

// Workers have the Cache API too, unlike `localStorage`. Its keys are addresses, which are never fetched.
const CACHE = "margay-webgpu";
const addressOf = (name: string): string => `https://margay.invalid/${name}`;

/** What `storeText` stored under a name, in this visit or an earlier one. */
export const loadText = async (name: string): Promise<string> =>
  (await caches.match(addressOf(name), { cacheName: CACHE }))?.text() ?? "";

export const storeText = async (name: string, text: string): Promise<void> =>
  (await caches.open(CACHE)).put(addressOf(name), new Response(text));
