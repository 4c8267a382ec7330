// Pages and workers: no environment and no disk, and a cache in the Cache API.
import { isRecord } from "../options.js";
import { fetchReply } from "./fetch.js";
import type * as Node from "./host.js";
import type { Draft } from "./types.js";

export const variable: typeof Node.variable = () => undefined;
export const baseUrl: typeof Node.baseUrl = () => globalThis.location?.href;
export const findLocal: typeof Node.findLocal = () => undefined;
export const homeFolder: typeof Node.homeFolder = () => "";
export const readBytes: typeof Node.readBytes = (file) => (file as Blob).arrayBuffer();
export const sizeOf: typeof Node.sizeOf = (file) => (file as Blob).size;
export const showStatus: typeof Node.showStatus = () => {};

/** The browser follows redirects itself, and drops `Authorization` at one that leaves the origin. */
export const send: typeof Node.send = (url, headers, signal) => fetchReply(url, { headers, signal, cache: "no-store" });

/** Lets the page draw and take input. A timer would wait 4 ms, or a second in a hidden tab. */
export function nextTask(): Promise<void> {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}

/** A cached response cannot grow, so a file is kept in pieces, and a download resumes after the last whole one. */
const PIECE_BYTES = 4 * 2 ** 20;

/** What the cache knows of a URL. */
interface Listing {
  state: "absent" | "partial" | "whole";
  version?: string | undefined;
  pieces: number;
}

/** Where there is no Cache API or no room, files stay in memory, and the next visit downloads them again. */
export const cacheEntryFor: typeof Node.cacheEntryFor = async (url, cacheDir) => {
  const cache = await globalThis.caches?.open(cacheDir ?? "margay").catch(() => undefined);
  const prefix = `${url.origin}${url.pathname}?${encodeURIComponent(url.search)}&`;
  const pieceKey = (version: string | undefined, at: number) => `${prefix}${encodeURIComponent(version ?? "")}&${at}`;
  const read = async (key: string) => (await cache?.match(key))?.blob();
  const write = async (key: string, body: BodyInit) => cache?.put(key, new Response(body)).catch(() => {});
  const list = (listing: Listing) => write(prefix, JSON.stringify(listing));

  /** The listing with its pieces, unless the browser has lost one. */
  async function load(state: Listing["state"]): Promise<[Listing, Blob[]] | undefined> {
    const listing: Listing = JSON.parse((await (await read(prefix))?.text()) ?? "null");
    if (!isRecord(listing) || listing.state !== state) return undefined;
    const pieces = await Promise.all(
      Array.from({ length: listing.pieces }, (_, at) => read(pieceKey(listing.version, at))),
    );
    return pieces.every((piece) => piece !== undefined) ? [listing, pieces] : undefined;
  }

  async function clear(): Promise<void> {
    for (const key of (await cache?.keys()) ?? []) if (key.url.startsWith(prefix)) await cache?.delete(key);
  }

  function draftOf(version: string | undefined, pieces: Blob[], isHeld = false): Draft {
    let pending: Uint8Array[] = [];
    async function store(state: Listing["state"]): Promise<void> {
      const [key, piece] = [pieceKey(version, pieces.length), new Blob(pending as BlobPart[])];
      pending = [];
      if (isHeld) return void pieces.push(piece);
      await write(key, piece);
      // The cache's copy is on the disk, which frees this one's memory.
      pieces.push((await read(key)) ?? piece);
      await list({ state, version, pieces: pieces.length });
    }
    const draft = {
      version,
      size: pieces.length * PIECE_BYTES,
      async append(chunk: Uint8Array) {
        for (let rest = chunk; rest.length > 0; ) {
          const part = rest.subarray(0, PIECE_BYTES - (draft.size % PIECE_BYTES));
          rest = rest.subarray(part.length);
          pending.push(part);
          draft.size += part.length;
          if (draft.size % PIECE_BYTES === 0) await store("partial");
        }
      },
      // Web Crypto cannot hash a stream, and a page never sees the redirect that carries the hash.
      async finish() {
        await store("whole");
        return new Blob(pieces);
      },
      close: async (discard: boolean) => (discard && !isHeld ? clear() : undefined),
    };
    return draft;
  }

  return {
    async find() {
      const whole = await load("whole");
      return whole ? new Blob(whole[1]) : (await load("absent")) && null;
    },
    async resume() {
      const [listing, pieces = []] = (await load("partial")) ?? [];
      return listing?.version === undefined ? undefined : draftOf(listing.version, pieces);
    },
    begin: async (version, isHeld) => draftOf(version, [], isHeld),
    async replace(held) {
      await clear();
      await write(pieceKey(undefined, 0), held);
      await list({ state: "whole", pieces: 1 });
    },
    async discard() {},
    markAbsent: () => clear().then(() => list({ state: "absent", pieces: 0 })),
    clear,
  };
};
