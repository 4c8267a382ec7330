import type { Reply } from "./types.js";

/** Not every browser can iterate a stream by itself. */
async function* chunksOf(stream: ReadableStream<Uint8Array> | null): AsyncGenerator<Uint8Array> {
  if (stream === null) return;
  const reader = stream.getReader();
  for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
}

/** One request through the host's `fetch`. */
export async function fetchReply(url: URL, init: RequestInit): Promise<Reply> {
  const { status, headers, body } = await fetch(url, init);
  return { status, header: (name) => headers.get(name) ?? undefined, body: chunksOf(body) };
}
