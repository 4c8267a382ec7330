// The sources that make a reader wait: Blobs, streams and downloads.

import { showValue } from "../errors.js";
import { bufferOf, isError } from "../realms.js";
import { requireAttached } from "../tensor/dtypes.js";
import { copyFrom, PIECE, Source } from "./source.js";
import type { LoadFromOptions } from "./types.js";

/** `fetch` keeps the useful part of a failure in its cause. */
function explain(error: unknown): string {
  if (!isError(error)) return showValue(error);
  return isError(error.cause) ? `${error.message} (${error.cause.message})` : error.message;
}

export class BlobSource extends Source {
  readonly #blob: Blob;
  #window = new Uint8Array();
  #start = 0;

  constructor(blob: Blob) {
    super((blob as File).name || "the Blob", blob.size);
    this.#blob = blob;
  }

  read(offset: number, into: Uint8Array): number | Promise<unknown> {
    if (offset >= this.size) return 0;
    const start = offset - this.#start;
    if (start >= 0 && start < this.#window.length) return copyFrom(this.#window, start, into);
    const slice = this.#blob.slice(offset, offset + Math.max(into.length, PIECE / 16));
    return bufferOf(slice).then(
      (buffer) => {
        [this.#window, this.#start] = [new Uint8Array(buffer), offset];
        if (buffer.byteLength === 0) this.size = offset;
      },
      (cause) => Promise.reject(this.error(`cannot be read: ${explain(cause)}`, cause)),
    );
  }
}

const RELEASED = new Uint8Array();

/** Holds each chunk from its arrival to its release, so what has not been released can be read in any order. */
export class StreamSource extends Source {
  override readonly isStream = true;
  #reader: ReadableStreamDefaultReader<unknown> | undefined;
  #closed = false;
  readonly #open: (source: StreamSource) => Promise<ReadableStream>;
  readonly #chunks: Uint8Array[] = [];
  /** Where each chunk ends. */
  readonly #ends: number[] = [];
  #firstHeld = 0;
  #received = 0;
  /** The size that a server stated, even where it cannot be relied on. */
  likelySize = Infinity;

  constructor(label: string, open: (source: StreamSource) => Promise<ReadableStream>) {
    super(label, Infinity);
    this.#open = open;
  }

  read(offset: number, into: Uint8Array): number | Promise<unknown> {
    if (offset >= this.#received) return this.#received >= this.size ? 0 : this.#receive();
    let [low, high] = [this.#firstHeld, this.#ends.length - 1];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.#ends[middle] > offset) high = middle;
      else low = middle + 1;
    }
    const chunk = this.#chunks[low];
    return copyFrom(chunk, offset - (this.#ends[low] - chunk.length), into);
  }

  async #receive(): Promise<void> {
    const stream = this.#reader === undefined ? await this.#open(this) : undefined;
    let result: ReadableStreamReadResult<unknown>;
    try {
      this.#reader ??= (stream as ReadableStream).getReader();
      if (this.#closed) return this.close();
      result = await this.#reader.read();
    } catch (cause) {
      throw this.error(`the download failed after ${this.#received} bytes: ${explain(cause)}`, cause);
    }
    const { done, value } = result;
    if (done) {
      this.size = this.#received;
    } else if (ArrayBuffer.isView(value)) {
      requireAttached(value);
      this.#chunks.push(new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
      this.#received += value.byteLength;
      this.#ends.push(this.#received);
      this.release(this.released);
    } else {
      throw this.error(`a stream must give bytes, not ${showValue(value)}`);
    }
  }

  override release(offset: number): void {
    super.release(offset);
    while (this.#ends[this.#firstHeld] <= offset) this.#chunks[this.#firstHeld++] = RELEASED;
  }

  override progress(): [number, number] {
    const likely = this.likelySize >= this.#received ? this.likelySize : Infinity;
    return [this.#received, Number.isFinite(this.size) ? this.size : likely];
  }

  override close(): void {
    this.#closed = true;
    // A stream that has failed refuses to be cancelled, with the error that has been reported already.
    this.#reader?.cancel().catch(() => {});
  }
}

/** Without what may be secret: a password, or a signature in the query. */
const labelOf = (url: string): string =>
  url
    .replace(/\/\/[^/]*@/, "//")
    .replace(/[?#].*/s, "")
    .slice(0, 300);

/** A URL, which is fetched on the first read, or a response. */
export class Download extends StreamSource {
  readonly #url: string;
  readonly #options: LoadFromOptions;

  constructor(from: string | Response, options: LoadFromOptions) {
    const url = typeof from === "string" ? from : from.url;
    super(labelOf(url) || "the response", async (source) => {
      const { fetch: get = fetch, signal = null } = options;
      let response: Response;
      try {
        response = typeof from === "string" ? await get(url, { signal }) : from;
      } catch (cause) {
        throw source.error(`the download failed: ${explain(cause).replaceAll(url, labelOf(url))}`, cause);
      }
      if (!response?.ok || response.body === null) {
        response?.body?.cancel().catch(() => {});
        throw source.error(
          `the download failed with HTTP status ${response?.status} ${response?.statusText}`.trimEnd(),
        );
      }
      const length = response.headers.get("content-length") ?? "";
      if (/^\d{1,15}$/.test(length) && !response.headers.has("content-encoding")) {
        source.likelySize = Number(length);
        // Another origin's encoding is hidden, so the length may be that of compressed bytes.
        if (response.type !== "cors") source.size = source.likelySize;
      }
      return response.body;
    });
    this.#url = url;
    this.#options = options;
  }

  override shards(names: readonly string[]): (() => Source)[] {
    if (this.#url === "" || /^(data|blob):/i.test(this.#url)) return super.shards(names);
    const folder = this.#url.replace(/[?#].*/s, "").replace(/[^/]*$/, "");
    const urls = names.map((name) => folder + name.split("/").map(encodeURIComponent).join("/"));
    return urls.map((url) => () => new Download(url, this.#options));
  }
}
