// What downloading needs from its host. `host.ts` and `host.browser.ts` each supply it.

/** A whole file on this machine: a path, or a `Blob` in a page. */
export type Stored = string | Blob;

/** A file that is ready to read. */
export interface Found {
  readonly stored: Stored;
  /** Where it came from, for messages. */
  readonly label: string;
  /** Takes a download that proved bad out of the cache, so that it does not fail for ever. */
  evict(): Promise<void>;
}

/** The answer to one request. */
export interface Reply {
  readonly status: number;
  header(name: string): string | undefined;
  readonly body: AsyncIterable<Uint8Array>;
}

/** A download that is under way. */
export interface Draft {
  /** The server's tag for these contents. A draft with none cannot be resumed. */
  readonly version: string | undefined;
  readonly size: number;
  append(chunk: Uint8Array): Promise<void>;
  /** Makes it the cached file, unless it is held. Gives `undefined` instead if its SHA-256 proves not to be `digest`. */
  finish(digest: string | undefined): Promise<Stored | undefined>;
  /** Lets go of it, and with `discard` deletes it. */
  close(discard: boolean): Promise<void>;
}

/** One URL's place in the cache. */
export interface CacheEntry {
  /** The file; `null` if the server is known not to have it; `undefined` if it has to be asked. */
  find(): Promise<Stored | null | undefined>;
  /** What an interrupted download left. */
  resume(): Promise<Draft | undefined>;
  /** A draft that is held stays apart from the cached file, until `replace` or `discard` is given its result. */
  begin(version: string | undefined, isHeld: boolean): Promise<Draft>;
  replace(held: Stored): Promise<void>;
  discard(held: Stored): Promise<void>;
  /** Notes that the server has no such file, in place of any that was cached. */
  markAbsent(): Promise<void>;
  clear(): Promise<void>;
}
