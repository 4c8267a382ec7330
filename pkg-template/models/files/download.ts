// Brings a URL into the cache: redirects, credentials, resuming and retries.
import { FileError } from "../../index.js";
import { messageOf, show } from "../options.js";
import { send, variable } from "./host.js";
import type { CacheEntry, Draft, Reply, Stored } from "./types.js";

export interface Transfer {
  /** Only requests to this origin carry the token. */
  readonly hub: string;
  readonly token: string | undefined;
  readonly signal: AbortSignal | undefined;
  /** Whether the file stays apart from the cache's, until the caller has seen that it is sound. */
  readonly isHeld: boolean;
  report(loaded: number, total: number | undefined): void;
  /** Hears which commit the hub would serve, and may give an address to use instead. */
  pin(commit: string): Promise<URL | undefined> | undefined;
}

/**
 * The server has no such file. It says so with the hub's error `"code"`, with a bare 404 as its `"status"`, or with an
 * HTML `"page"`, which some servers give for any path.
 */
export class Absent extends FileError {
  constructor(
    message: string,
    readonly file: string,
    readonly sign: "code" | "status" | "page",
  ) {
    super(message);
  }
}

/** No server answered. */
export class Unreachable extends FileError {}

/** A failure that another attempt may not meet. */
class Interrupted extends Error {
  constructor(
    message: string,
    /** How long the server asks us to wait, if it answered. */
    readonly seconds?: number,
  ) {
    super(message);
  }
}

const MOST_REDIRECTS = 10;
/** The pauses, in milliseconds, after attempts in a row that gained nothing. */
const PAUSES = [200, 600];
/** The hub counts requests in windows of five minutes. */
const LONGEST_WAIT_SECONDS = 300;

/** For messages. A query or a login may hold a secret. */
export const showUrl = (url: URL): string => url.origin + url.pathname;

/** The causes that the hub names in `X-Error-Code`. */
const CAUSES = new Map([
  ["RepoNotFound", "there is no such model, or it is private"],
  ["RevisionNotFound", "the model has no such revision"],
  ["GatedRepo", "the model is gated; accept its terms on its page"],
]);

function refusal(url: URL, { status, header }: Reply, hasToken: boolean): Error {
  if (status === 408 || status === 429 || status >= 500) {
    const wait = header("retry-after") ?? /\br=0\s*;\s*t=(\d+)/.exec(header("ratelimit") ?? "")?.[1] ?? "";
    const seconds = (/^\d+$/.test(wait) ? Number(wait) : (Date.parse(wait) - Date.now()) / 1000) || 0;
    return new Interrupted(
      `the server answered ${status}${seconds > 0 ? `, and asks for a wait of ${Math.ceil(seconds)} s` : ""}`,
      seconds,
    );
  }
  const [cause, said] = [CAUSES.get(header("x-error-code") ?? ""), header("x-error-message")];
  const start = `could not download ${showUrl(url)}: the server answered ${status}${said ? ` (${show(said)})` : ""}`;
  // A model that a token cannot see is a 404 too, and must not be remembered as one that lacks the file.
  if (status === 404 && cause === undefined) {
    return new Absent(
      `${start}, so there is no such model or file`,
      showUrl(url),
      header("x-error-code") ? "code" : "status",
    );
  }
  if (status !== 401 && status !== 403) return new FileError(cause === undefined ? start : `${start}: ${cause}`);
  const remedy = hasToken
    ? "The token does not give access to it"
    : "A private or gated model needs HF_TOKEN, or `hf auth login`";
  return new FileError(`${start}: ${cause ?? "there is no such model, or it is private or gated"}. ${remedy}`);
}

function pause(milliseconds: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, milliseconds);
    signal?.addEventListener("abort", end);
  });
}

class Download {
  private draft: Draft | undefined;
  /** The contents' SHA-256 and size, which the hub tells in its redirect to a large file. */
  private digest: string | undefined;
  private size: number | undefined;

  constructor(
    private readonly url: URL,
    private readonly entry: CacheEntry,
    private readonly transfer: Transfer,
  ) {}

  async run(): Promise<Stored> {
    try {
      this.draft = this.transfer.isHeld ? undefined : await this.entry.resume();
      for (let failures = 0, best = this.draft?.size ?? 0; ; ) {
        try {
          return await this.attempt();
        } catch (error) {
          this.transfer.signal?.throwIfAborted();
          if (!(error instanceof Interrupted)) throw error;
          if (this.draft?.version !== undefined && this.draft.size > best) [failures, best] = [0, this.draft.size];
          const { message, seconds = 0 } = error;
          if (failures === PAUSES.length || seconds > LONGEST_WAIT_SECONDS) {
            throw new (error.seconds === undefined ? Unreachable : FileError)(
              `could not download ${showUrl(this.url)}: ${message}`,
            );
          }
          await pause(Math.max(PAUSES[failures++], 1000 * seconds), this.transfer.signal);
        }
      }
    } finally {
      await this.draft?.close(this.draft.version === undefined || this.transfer.isHeld);
    }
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
      const reply = await this.request((url, headers) => receive(send(url, headers, connection.signal)));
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
      const file = await draft.finish(this.digest);
      if (file === undefined) {
        await this.dropDraft();
        throw new FileError(`${showUrl(this.url)} arrived corrupt: its SHA-256 is not the one that the server gave`);
      }
      this.draft = undefined;
      return file;
    } finally {
      signal?.removeEventListener("abort", hangUp);
      hangUp();
    }
  }

  private async request(get: (url: URL, headers: Record<string, string>) => Promise<Reply>): Promise<Reply> {
    const { hub, token, pin } = this.transfer;
    [this.digest, this.size] = [undefined, undefined];
    const headers: Record<string, string> = { accept: "application/octet-stream, application/json, */*;q=0.1" };
    // From one byte back, so that a draft that is in fact whole still gets an answer with a body.
    if (this.draft?.version !== undefined && this.draft.size > 0) headers.range = `bytes=${this.draft.size - 1}-`;
    for (let url = this.url, hops = 0; hops <= MOST_REDIRECTS; hops++) {
      const isHub = url.origin === hub;
      const reply = await get(url, isHub && token ? { ...headers, authorization: `Bearer ${token}` } : headers);
      const told = (name: string, pattern: RegExp) => (isHub ? pattern.exec(reply.header(name) ?? "")?.[1] : undefined);
      const commit = told("x-repo-commit", /^([\da-f]{40})$/);
      const pinned = commit === undefined ? undefined : await pin(commit);
      if (pinned !== undefined) {
        url = pinned;
        continue;
      }
      this.digest = told("x-linked-etag", /^(?:W\/)?"?([\da-f]{64})"?$/) ?? this.digest;
      this.size = Number(told("x-linked-size", /^(\d+)$/)) || this.size;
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
  private async accept(reply: Reply): Promise<{ draft: Draft; from: number; total: number | undefined }> {
    const { status, header } = reply;
    // The length and the ranges of a compressed body are not the file's, and a weak tag promises no equal bytes.
    const isEncoded = (header("content-encoding") ?? "identity") !== "identity";
    const given = this.digest ?? header("etag") ?? header("last-modified");
    const tag = isEncoded || given?.startsWith("W/") ? undefined : given;
    if (status === 206 || status === 416) {
      const [, from, total] = /^bytes (\d+)-\d+\/(\d+)$/.exec(header("content-range") ?? "")?.map(Number) ?? [];
      if (tag !== undefined && tag === this.draft?.version && from <= this.draft.size) {
        return { draft: this.draft, from, total };
      }
      await this.dropDraft();
      throw new Interrupted("the file changed on the server");
    }
    if (status !== 200) throw refusal(this.url, reply, this.transfer.token !== undefined);
    if (header("content-type")?.startsWith("text/html")) {
      throw new Absent(`${showUrl(this.url)} gave an HTML page in place of the file`, showUrl(this.url), "page");
    }
    if (tag === undefined || tag !== this.draft?.version) await this.dropDraft();
    this.draft ??= await this.entry.begin(tag, this.transfer.isHeld);
    const length = (!isEncoded && Number(header("content-length"))) || undefined;
    return { draft: this.draft, from: 0, total: this.size ?? length };
  }
}

/** Downloads a file into its entry, from where an earlier try stopped. */
export const download = (url: URL, entry: CacheEntry, transfer: Transfer): Promise<Stored> =>
  new Download(url, entry, transfer).run();
