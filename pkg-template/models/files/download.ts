// Brings a URL into the cache: redirects, credentials, resuming and retries.
import { FileError } from "../../index.js";
import { messageOf } from "../options.js";
import { send, sha256, variable } from "./host.js";
import type { Draft, Reply, Slot, Stored } from "./types.js";

export interface Transfer {
  /** Only requests to this origin carry the token. */
  readonly hub: string;
  readonly token: string | undefined;
  readonly signal: AbortSignal | undefined;
  report(loaded: number, total: number | undefined): void;
}

/** The server has no such file. `isSure` is false for an HTML page, which some servers give for any path. */
export class Absent extends FileError {
  constructor(
    message: string,
    readonly isSure: boolean,
  ) {
    super(message);
  }
}

/** A failure that another attempt may not meet. */
class Interrupted extends Error {}

const MOST_REDIRECTS = 10;
/** The pauses, in milliseconds, after attempts in a row that gained nothing. */
const PAUSES = [200, 600];

/** For messages. A query or a login may hold a secret. */
export const showUrl = (url: URL): string => url.origin + url.pathname;

function refusal(url: URL, status: number, hasToken: boolean): Error {
  if (status === 408 || status === 429 || status >= 500) return new Interrupted(`the server answered ${status}`);
  const start = `could not download ${showUrl(url)}: the server answered ${status}`;
  if (status === 404) return new Absent(`${start}, so there is no such model or file`, true);
  if (status !== 401 && status !== 403) return new FileError(start);
  const remedy = hasToken ? "the token does not give access to it" : "it is private or gated and needs HF_TOKEN";
  return new FileError(`${start}. Either there is no such model, or ${remedy}`);
}

class Download {
  private draft: Draft | undefined;
  /** The contents' SHA-256, which the hub tells in its redirect to a large file. */
  private digest: string | undefined;

  constructor(
    private readonly url: URL,
    private readonly slot: Slot,
    private readonly transfer: Transfer,
  ) {}

  async run(): Promise<Stored> {
    try {
      this.draft = await this.slot.resume();
      for (let failures = 0, best = this.draft?.size ?? 0; ; ) {
        try {
          return await this.verified(await this.attempt());
        } catch (error) {
          this.transfer.signal?.throwIfAborted();
          if (!(error instanceof Interrupted)) throw error;
          if (this.draft?.version !== undefined && this.draft.size > best) [failures, best] = [0, this.draft.size];
          if (failures === PAUSES.length)
            throw new FileError(`could not download ${showUrl(this.url)}: ${error.message}`);
          await new Promise((resolve) => setTimeout(resolve, PAUSES[failures++]));
        }
      }
    } finally {
      await this.draft?.close(this.draft.version === undefined);
    }
  }

  private async verified(file: Stored): Promise<Stored> {
    if (this.digest === undefined || ((await sha256(file)) ?? this.digest) === this.digest) return file;
    await this.slot.clear();
    throw new FileError(`${showUrl(this.url)} arrived corrupt: its SHA-256 is not the one that the server gave`);
  }

  private async dropDraft(): Promise<void> {
    await this.draft?.close(true);
    this.draft = undefined;
  }

  private async attempt(): Promise<Stored> {
    const { signal, report } = this.transfer;
    signal?.throwIfAborted();
    const connection = new AbortController();
    const hangUp = () => connection.abort();
    signal?.addEventListener("abort", hangUp);
    const seconds = Math.min(Number(variable("HF_HUB_DOWNLOAD_TIMEOUT")) || 30, 86_400);
    /** Waits for the network, for a limited time. */
    const receive = async <T>(pending: Promise<T>): Promise<T> => {
      const timer = setTimeout(hangUp, seconds * 1000);
      try {
        return await pending;
      } catch (error) {
        if (error instanceof FileError) throw error;
        if (connection.signal.aborted) throw new Interrupted(`the server sent nothing for ${seconds} s`);
        throw new Interrupted(`the connection failed (${messageOf(error) || (error as { code?: string }).code})`);
      } finally {
        clearTimeout(timer);
      }
    };
    try {
      const reply = await receive(this.request(connection.signal));
      const { draft, from, total } = await this.accept(reply);
      const chunks = reply.body[Symbol.asyncIterator]();
      let loaded = from;
      report(loaded, total);
      for (let next = await receive(chunks.next()); !next.done; next = await receive(chunks.next())) {
        // The server may send again what the draft has.
        await draft.append(next.value.subarray(Math.max(draft.size - loaded, 0)));
        loaded += next.value.length;
        report(loaded, total === undefined ? total : Math.max(total, loaded));
        signal?.throwIfAborted();
      }
      if (loaded < (total ?? draft.size))
        throw new Interrupted(`the connection ended after ${loaded} bytes of ${total}`);
      const file = await draft.finish();
      this.draft = undefined;
      return file;
    } finally {
      signal?.removeEventListener("abort", hangUp);
      hangUp();
    }
  }

  private async request(signal: AbortSignal): Promise<Reply> {
    const { hub, token } = this.transfer;
    const headers: Record<string, string> = { accept: "application/octet-stream, application/json, */*;q=0.1" };
    // From one byte back, so that a draft that is in fact whole still gets an answer with a body.
    if (this.draft?.version !== undefined && this.draft.size > 0) headers.range = `bytes=${this.draft.size - 1}-`;
    for (let url = this.url, hops = 0; hops <= MOST_REDIRECTS; hops++) {
      const isHub = url.origin === hub;
      const reply = await send(
        url,
        isHub && token ? { ...headers, authorization: `Bearer ${token}` } : headers,
        signal,
      );
      if (isHub) this.digest = /^"([\da-f]{64})"$/.exec(reply.header("x-linked-etag") ?? "")?.[1] ?? this.digest;
      const location = reply.header("location");
      if (reply.status < 300 || reply.status >= 400 || location === undefined) return reply;
      const next = URL.canParse(location, url.href) ? new URL(location, url) : undefined;
      if (next === undefined || (next.protocol !== "https:" && next.protocol !== url.protocol)) {
        throw new FileError(`could not download ${showUrl(this.url)}: it redirects to an address that is not secure`);
      }
      url = next;
    }
    throw new FileError(`could not download ${showUrl(this.url)}: it redirects more than ${MOST_REDIRECTS} times`);
  }

  /** Reads a reply's head. Gives the draft that its body belongs to, and where in the file that body starts. */
  private async accept({ status, header }: Reply): Promise<{ draft: Draft; from: number; total: number | undefined }> {
    const tag = header("etag") ?? header("last-modified");
    if (status === 206 || status === 416) {
      const [, from, total] = /^bytes (\d+)-\d+\/(\d+)$/.exec(header("content-range") ?? "")?.map(Number) ?? [];
      if (this.draft !== undefined && tag === this.draft.version && from <= this.draft.size) {
        return { draft: this.draft, from, total };
      }
      await this.dropDraft();
      throw new Interrupted("the file changed on the server");
    }
    if (status !== 200) throw refusal(this.url, status, this.transfer.token !== undefined);
    if (header("content-type")?.startsWith("text/html")) {
      throw new Absent(`${showUrl(this.url)} gave an HTML page in place of the file`, false);
    }
    if (tag === undefined || tag !== this.draft?.version) await this.dropDraft();
    this.draft ??= await this.slot.begin(tag);
    // The length of a body that the browser decompresses is not the file's.
    const isEncoded = (header("content-encoding") ?? "identity") !== "identity";
    return { draft: this.draft, from: 0, total: (!isEncoded && Number(header("content-length"))) || undefined };
  }
}

/** Downloads a file into its slot, from where an earlier try stopped. */
export const download = (url: URL, slot: Slot, transfer: Transfer): Promise<Stored> =>
  new Download(url, slot, transfer).run();
