// Builds files by hand, faults included, and compares what was loaded.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as m from "margay";
import { inRoot } from "../../../scripts/lib/steps.mjs";

export const STORED = inRoot("tests/quick/io/files");
export const stored = (name) => readFileSync(join(STORED, name));

/** A folder that goes when the process ends, as a function from a name to a path in it. */
export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "margay-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  return (name = "") => join(folder, name);
}

const mapValues = (object, map) => Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value)]));

/** Each tensor's dtype, shape and exact bytes, as `make-files.py` spells them. */
export const describe = (tensors) =>
  mapValues(tensors, (t) => `${t.dtype} [${t.shape.join(", ")}] ${Buffer.from(t.toBytes()).toString("hex")}`);

/** A stream of chunks of one size. */
export function streamOf(bytes, size) {
  let at = 0;
  return new ReadableStream({
    pull(controller) {
      if (at >= bytes.length) return controller.close();
      controller.enqueue(new Uint8Array(bytes.subarray(at, at + size)));
      at += size;
    },
  });
}

/** Checks that a file of `make-files.py` gives what it should, by every way in. */
export async function assertHolds(path, { tensors, metadata }) {
  const bytes = readFileSync(path);
  const odd = Buffer.concat([Buffer.alloc(3), bytes]).subarray(3);
  const chunk = bytes.length > 10_000 ? 10_007 : 7;
  const results = [m.load(path), m.load(odd), m.load(new Uint8Array(bytes).buffer), await m.loadFrom(path)];
  results.push(await m.loadFrom(new Blob([bytes])), await m.loadFrom(streamOf(bytes, chunk)));
  for (const result of results) assert.deepEqual(describe(result), tensors, path);
  const header = m.inspectFile(path);
  assert.equal(header.format, path.split(".").at(-1));
  assert.deepEqual(header.metadata, metadata);
  const listed = ({ dtype, shape, numel }) => ({ dtype, shape, numel });
  const counted = (entry) => ({ ...entry, numel: entry.shape.reduce((a, b) => a * b, 1) });
  assert.deepEqual(mapValues(mapValues(header.tensors, counted), listed), mapValues(results[0], listed));
}

export const u32 = (value) => Buffer.from(Uint32Array.of(value).buffer);
export const u64 = (value) => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
export const joined = (...parts) =>
  Buffer.concat(
    parts.flat(Infinity).map((part) => Buffer.from(part.buffer && !(part instanceof Uint8Array) ? part.buffer : part)),
  );

export function safetensorsFile(header, data = []) {
  const text = Buffer.from(typeof header === "string" ? header : JSON.stringify(header));
  return joined(u64(text.length), text, data);
}

export const f32Entry = (shape, start, end) => ({ dtype: "F32", shape, data_offsets: [start, end] });

export function npyFile(header, data = [], version = 1) {
  const length = u32(header.length).subarray(0, version === 1 ? 2 : 4);
  return joined(Buffer.from(`\x93NUMPY${String.fromCharCode(version)}\0`, "latin1"), length, header, data);
}

export const ggufText = (text) => [u64(Buffer.byteLength(text)), text];

/** `keys` are `[name, type, bytes]`, and `tensors` are `[name, dims, type, offset]`. */
export function ggufFile({ version = 3, keys = [], tensors = [], data = [], alignment = 32, counts }) {
  const head = joined(
    "GGUF",
    u32(version),
    (counts ?? [tensors.length, keys.length]).map(u64),
    keys.map(([name, type, value]) => [ggufText(name), u32(type), value]),
    tensors.map(([name, dims, type, offset]) => [
      ggufText(name),
      u32(dims.length),
      dims.map(u64),
      u32(type),
      u64(offset),
    ]),
  );
  return joined(head, Buffer.alloc((alignment - (head.length % alignment)) % alignment), data);
}

/** Serves requests on the loopback address while `use` runs. */
export async function withServer(respond, use) {
  const server = createServer(respond);
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  try {
    return await use(`http://127.0.0.1:${server.address().port}`);
  } finally {
    server.closeAllConnections();
    await new Promise((resolve) => server.close(resolve));
  }
}
