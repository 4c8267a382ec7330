import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import * as m from "margay";

/** What `answers.py` recorded from PyTorch. */
export const answers = JSON.parse(readFileSync(new URL("answers.json", import.meta.url), "utf8"));

/** Runs `generate` to its end: the pieces, their text, and what it returned. */
export async function finish(iterator) {
  const pieces = [];
  for (;;) {
    const { done, value } = await iterator.next();
    if (done) return { pieces, text: pieces.join(""), ...value };
    pieces.push(value);
  }
}

/** Asserts that a promise rejects with an error of a class whose message matches, and that the library works afterwards. */
export async function assertRejects(promise, Class, pattern) {
  await assert.rejects(promise, (error) => {
    assert.ok(error instanceof Class, `expected a ${Class.name}, got ${error.stack}`);
    assert.match(error.message, pattern);
    return true;
  });
  assert.equal(
    m.tidy(() => m.tensor([1, 2]).mul(2).sum().item()),
    6,
  );
}

/** Has a server listen on the loopback address until the test ends. Gives its port. */
export async function listen(t, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close();
    server.closeAllConnections();
  });
  return server.address().port;
}

/**
 * A mock of the hub, or of any file server, on a folder. It records `requests`. `intercept(request, response)` may
 * answer one itself, by returning true; `cut(request)` may give the count of bytes after which the connection breaks.
 */
export async function serveFolder(t, folder, create = createServer) {
  const hub = { requests: [], intercept() {}, cut() {}, ranges: true };
  const server = create((request, response) => {
    const name = decodeURIComponent(request.url.replace(/\?.*/, "").replace(/^.*\/resolve\/[^/]+\/|^\/(files\/)?/, ""));
    const seen = { name, url: request.url, ...request.headers };
    hub.requests.push(seen);
    response.setHeader("access-control-allow-origin", "*");
    response.setHeader("access-control-allow-headers", "authorization, range");
    response.setHeader("access-control-expose-headers", "etag, content-range");
    if (request.method === "OPTIONS") return response.end();
    if (hub.intercept(seen, response)) return;
    const stats = name.includes("..") ? undefined : statSync(join(folder, name), { throwIfNoEntry: false });
    if (!stats?.isFile()) return response.writeHead(404).end();
    const bytes = readFileSync(join(folder, name));
    const from = hub.ranges && seen.range ? Number(seen.range.match(/\d+/)[0]) : undefined;
    if (from >= bytes.length) return response.writeHead(416).end();
    const body = bytes.subarray(from);
    if (from !== undefined) response.setHeader("content-range", `bytes ${from}-${bytes.length - 1}/${bytes.length}`);
    response.writeHead(from === undefined ? 200 : 206, {
      etag: `"${stats.mtimeMs}-${stats.size}"`,
      "content-length": body.length,
    });
    const length = hub.cut(seen) ?? Infinity;
    if (length >= body.length) response.end(body);
    else response.write(body.subarray(0, length), () => response.socket?.end());
  });
  const port = await listen(t, server);
  return Object.assign(hub, { port, url: `http${create === createServer ? "" : "s"}://127.0.0.1:${port}` });
}

const pack = (Type, ...values) => Buffer.from(Type.from(values).buffer);
const [u32, u64] = [(value) => pack(Uint32Array, value), (value) => pack(BigUint64Array, BigInt(value))];
const text = (value) => Buffer.concat([u64(Buffer.byteLength(value)), Buffer.from(value)]);
const padded = (bytes) => Buffer.concat([bytes, Buffer.alloc(-bytes.length & 31)]);

/** A metadata value's GGUF type and bytes. A BigInt is unsigned, as llama.cpp needs a size or an id to be. */
function encoded(value, isWhole = Number.isInteger(value)) {
  if (typeof value === "bigint") return [4, u32(Number(value))];
  if (typeof value === "string") return [8, text(value)];
  if (typeof value === "boolean") return [7, Buffer.of(Number(value))];
  if (typeof value === "number") return isWhole ? [5, pack(Int32Array, value)] : [6, pack(Float32Array, value)];
  const items = value.map((item) => encoded(item, value.every(Number.isInteger)));
  return [9, Buffer.concat([u32(items[0][0]), u64(items.length), ...items.map(([, bytes]) => bytes)])];
}

/** The bytes of a GGUF file. */
export function ggufBytes(metadata, tensors) {
  const fields = Object.entries(metadata).filter(([, value]) => value !== undefined);
  const [head, data] = [[Buffer.from("GGUF"), u32(3), u64(Object.keys(tensors).length), u64(fields.length)], []];
  for (const [key, value] of fields) head.push(text(key), u32(encoded(value)[0]), encoded(value)[1]);
  for (const [name, tensor] of Object.entries(tensors)) {
    const type = { float32: 0, float16: 1, q4_0: 2, q8_0: 8 }[tensor.dtype];
    const offset = data.reduce((sum, bytes) => sum + bytes.length, 0);
    head.push(text(name), u32(tensor.ndim), ...tensor.shape.toReversed().map(u64), u32(type), u64(offset));
    data.push(padded(tensor.toBytes()));
  }
  return Buffer.concat([padded(Buffer.concat(head)), ...data]);
}
