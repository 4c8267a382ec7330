// Files against Python's numpy, safetensors and gguf; in Chromium; and at the size of a real model.
import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { test } from "node:test";
import * as m from "margay";
import { assertHolds, describe, STORED, scratch, withServer } from "../quick/io/support.mjs";
import { inChromium, withDevServer, withPage } from "../support/browser.mjs";
import { runScript } from "../support/process.mjs";
import { python } from "../support/python.mjs";

const NUMPY = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64 complex64 complex128";

test("what Python writes loads, in every dtype, byte order, dim order and version", async () => {
  const at = scratch();
  python("tests/quick/io/make-files.py", at(), "--all");
  const files = Object.entries(JSON.parse(readFileSync(at("expected.json"))));
  assert.ok(files.length > 180);
  for (const [name, expected] of files) await assertHolds(at(name), expected);
});

/** Prints what each file holds, as `describe` spells it. */
const READER = `
import json, sys, zipfile, numpy as np, safetensors
def describe(array):
    return f"{array.dtype.name} {json.dumps(array.shape)} {array.tobytes().hex()}"
def read(path):
    if path.endswith(".npy"):
        return {"arr_0": describe(np.load(path))}
    if path.endswith(".npz"):
        assert zipfile.ZipFile(path).testzip() is None
        return {name: describe(array) for name, array in np.load(path).items()}
    with safetensors.safe_open(path, "numpy") as file:
        return {name: describe(file.get_tensor(name)) for name in file.keys()} | (file.metadata() or {})
print(json.dumps([read(path) for path in sys.argv[1:]]))`;

test("Python reads what margay writes", () => {
  const at = scratch();
  m.manualSeed(0);
  const tensors = Object.fromEntries(NUMPY.split(" ").map((dtype) => [dtype, m.rand([3, 4]).mul(99).cast(dtype).t()]));
  Object.assign(tensors, { "größe/😀": m.tensor(1.5), none: m.zeros([0, 2]), row: m.arange(300_000) });
  const { complex128: _, ...standard } = tensors;
  const files = [
    ["a.safetensors", standard, { metadata: { note: "é\n" } }],
    ["stored.npz", tensors],
    ["deflated.npz", tensors, { compress: true }],
    ["empty.npz", {}],
    ...Object.values(tensors).map((tensor, number) => [`${number}.npy`, { arr_0: tensor }]),
  ];
  for (const [name, state, options] of files) m.save(state, at(name), options);
  assert.deepEqual(
    JSON.parse(python(READER, ...files.map(([name]) => at(name)))),
    files.map(([, state, options]) => ({ ...describe(state), ...options?.metadata })),
  );

  m.save(standard, at("model.safetensors.index.json"), { maxShardBytes: 200 });
  const shards = new Set(Object.values(JSON.parse(readFileSync(at("model.safetensors.index.json"))).weight_map));
  assert.ok(shards.size > 2);
  assert.deepEqual(Object.assign(...JSON.parse(python(READER, ...[...shards].map(at)))), describe(standard));
});

test("Python's safetensors takes narrow floats, quantised weights and a checkpoint", () => {
  const path = scratch()("checkpoint.safetensors");
  const x = m.arange(1, 33).cast("float32");
  const codes = { bfloat16: "BF16", float8_e4m3fn: "F8_E4M3", float8_e4m3fnuz: "F8_E4M3FNUZ", float8_e5m2: "F8_E5M2" };
  Object.assign(codes, { float8_e5m2fnuz: "F8_E5M2FNUZ", float8_e8m0fnu: "F8_E8M0", float4_e2m1fn: "F4", q4_0: "U8" });
  const model = Object.fromEntries(
    Object.keys(codes).map((dtype) => [dtype, dtype === "q4_0" ? m.quantize(x, dtype) : x.cast(dtype)]),
  );
  m.save({ model, step: 3 }, path);
  const script = `import json, sys, safetensors
print(json.dumps({name: [t["dtype"], t["data"].hex()] for name, t in safetensors.deserialize(open(sys.argv[1], "rb").read())}))`;
  const hex = (tensor) => Buffer.from(tensor.toBytes()).toString("hex");
  const expected = Object.entries(codes).map(([dtype, code]) => [`model.${dtype}`, [code, hex(model[dtype])]]);
  assert.deepEqual(JSON.parse(python(script, path)), Object.fromEntries(expected));
  assert.deepEqual(describe(m.load(path).model), describe(model));
});

test("an archive of more than 65,535 arrays goes to NumPy and back", () => {
  const at = scratch();
  m.save(Array(66_000).fill(m.tensor(7)), at("many.npz"));
  const script = `import sys, numpy as np
archive = np.load(sys.argv[1])
np.savez(sys.argv[2], *[archive["arr_65999"] + 1] * len(archive))`;
  python(script, at("many.npz"), at("back.npz"));
  const back = m.load(at("back.npz"));
  assert.deepEqual([Object.keys(back).length, back.arr_65999.item()], [66_000, 8]);
});

test("weights are held once, from a file, an archive, a Blob and a download", async () => {
  const at = scratch();
  const block = m.arange(2 ** 20).cast("float64");
  for (const name of ["big.safetensors", "big.npz"]) m.save(Array(50).fill(block), at(name));
  const megabytes = statSync(at("big.npz")).size / 2 ** 20;
  const path = JSON.stringify(at("big.safetensors"));
  const download = `await withServer((_, response) => fs.createReadStream(${path}).pipe(response), m.loadFrom)`;
  const ways = [
    [`m.load(${path})`, megabytes],
    [`m.load(${JSON.stringify(at("big.npz"))})`, megabytes],
    [`await m.loadFrom(await fs.openAsBlob(${path}))`, megabytes],
    [download, megabytes],
    [`m.load(${path}, { transform: (tensor) => tensor.cast("int32") })`, megabytes / 2],
  ];
  for (const [way, weights] of ways) {
    const output = runScript(`import fs from "node:fs";
      import * as m from "margay";
      import { withServer } from "./tests/quick/io/support.mjs";
      const lasts = Object.values(${way}).map((tensor) => tensor.get(-1));
      console.log(JSON.stringify([lasts, process.resourceUsage().maxRSS / 1024]));`);
    const [lasts, peak] = JSON.parse(output);
    assert.deepEqual(lasts, Array(50).fill(2 ** 20 - 1));
    assert.ok(peak < weights + 200, `${way}: ${peak} MB for ${weights} MB of weights`);
  }
});

test("a page loads URLs, Blobs and bytes, and saves to bytes", async () => {
  const expected = JSON.parse(readFileSync(`${STORED}/expected.json`));
  const respond = (request, response) =>
    response.writeHead(200, { "access-control-allow-origin": "*" }).end(readFileSync(STORED + request.url));
  const inPage = async (m, _, [origin, names]) => {
    const hex = (tensor) => Array.from(tensor.toBytes(), (byte) => byte.toString(16).padStart(2, "0")).join("");
    const show = (tensors) =>
      Object.fromEntries(
        Object.entries(tensors).map(([key, t]) => [key, `${t.dtype} [${t.shape.join(", ")}] ${hex(t)}`]),
      );
    const files = [];
    for (const name of names) {
      const loaded = await m.loadFrom(`${origin}/${name}`);
      const blob = await (await fetch(`${origin}/${name}`)).blob();
      files.push([loaded, await m.loadFrom(blob), m.load(m.save(loaded))].map(show));
    }
    const large = await m.loadFrom(new Blob([m.save(Array(20).fill(m.ones([2_000_000])), { format: "npz" })]));
    const errors = [() => m.load("weights.npy"), () => m.save(m.ones([1]), { format: "npz", compress: true })].map(
      (action) => {
        try {
          return action();
        } catch (error) {
          return error.name;
        }
      },
    );
    return { files, errors, sums: Object.values(large).map((tensor) => tensor.sum().item()) };
  };
  const { files, errors, sums } = await withServer(respond, (origin) =>
    inChromium(inPage, [origin, Object.keys(expected)]),
  );
  assert.deepEqual(
    files,
    Object.values(expected).map(({ tensors }) => [tensors, tensors, tensors]),
  );
  assert.deepEqual([errors, sums], [["FileError", "ValueError"], Array(20).fill(2_000_000)]);
});

test("tensors load onto the default device or a named one, and are saved from the GPU", async () => {
  const inPage = async () => {
    const m = globalThis.margay;
    const file = m.save({ x: m.tensor([1, 2]), q: m.quantize(m.ones([2, 32]), "q8_0"), flag: m.tensor([true]) });
    await m.init({ device: "webgpu" });
    const transform = (tensor, name) => (name === "x" ? tensor.mul(m.tensor([3, 4])) : tensor);
    const [placed, kept] = [await m.loadFrom(file, { transform }), m.load(file, { device: "cpu" })];
    const back = m.load(m.save(placed), { device: "cpu" });
    const devices = [placed, kept].map((tensors) => Object.values(tensors).map(({ device }) => device));
    return [devices, back.x.val(), back.q.dtype, m.dequantize(back.q).sum().round().item(), back.flag.dtype];
  };
  const result = await withDevServer(".", (url) =>
    withPage(`${url}tests/support/page.html`, (page) => page.evaluate(inPage), { gpu: true }),
  );
  assert.deepEqual(result, [[Array(3).fill("webgpu"), Array(3).fill("cpu")], [3, 8], "q8_0", 64, "bool"]);
});
