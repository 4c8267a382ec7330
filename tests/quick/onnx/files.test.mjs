// Where models come from, and what is said of those that cannot be loaded.
import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import * as m from "margay";
import { loadOnnx } from "margay/onnx";
import { message, node, onnxModel } from "../../support/onnx-writer.mjs";

const root = mkdtempSync(join(tmpdir(), "margay-onnx-"));
after(() => rmSync(root, { recursive: true }));

function stored(path, contents) {
  mkdirSync(join(root, path, ".."), { recursive: true });
  writeFileSync(join(root, path), contents);
  return join(root, path);
}

const weight = m.arange(600_000).float();
const adding = (w) => onnxModel({ inputs: ["x"], outputs: ["y"], nodes: ["y = Add(x, w)"], initializers: { w } });
const external = (location, more) =>
  adding({ dtype: "float32", shape: weight.shape, external: { location, offset: 8, ...more } });
const data = Buffer.concat([Buffer.alloc(8), weight.toBytes()]);

async function assertAdds(source, options) {
  assert.ok((await loadOnnx(source, options)).forward({ x: m.tensor(1) }).y.equal(weight.add(1)));
}

const refuses = (source, pattern, options) =>
  assert.rejects(loadOnnx(source, options), (error) => {
    assert.ok(error instanceof m.FileError, error.stack);
    assert.match(error.message, /^loadOnnx: /);
    assert.match(error.message, pattern);
    return true;
  });

test("a model loads from a path, a file URL, bytes, a Blob and a blob URL", async () => {
  const bytes = adding(weight);
  const [path, url] = [stored("plain/model", bytes), URL.createObjectURL(new Blob([bytes]))];
  const inside = Buffer.concat([Buffer.alloc(3), bytes]).subarray(3);
  for (const source of [path, pathToFileURL(path), inside, new Uint8Array(bytes).buffer, new Blob([bytes]), url])
    await assertAdds(source);
  await refuses(join(root, "plain"), /is a folder/);
  await refuses("absent/model.onnx", /there is no file/);
  await assert.rejects(loadOnnx(3), m.ValueError);
  await assert.rejects(loadOnnx(path, { devise: "cpu" }), /there is no option "devise"/);
  await assert.rejects(loadOnnx(path, { signal: AbortSignal.abort() }), { name: "AbortError" });
});

test("a model and its external data come from a hub or a URL, and then from the cache", async () => {
  const files = { "model.onnx": external("model.onnx_data"), "model.onnx_data": data };
  const asked = [];
  const server = createServer(({ url }, response) => {
    asked.push(url);
    response.end(files[url.split("/").at(-1)]);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const options = { endpoint: `http://127.0.0.1:${server.address().port}`, cacheDir: join(root, "cache") };
  try {
    for (const source of [
      "owner/repo/onnx/model.onnx",
      "owner/repo/onnx/model.onnx",
      `${options.endpoint}/a/model.onnx`,
    ])
      await assertAdds(source, options);
  } finally {
    server.close();
  }
  const under = (folder) => Object.keys(files).map((name) => folder + name);
  assert.deepEqual(asked, [...under("/owner/repo/resolve/main/onnx/"), ...under("/a/")]);
});

test("external data comes only from the model's own folder", async () => {
  const outside = stored("outside.bin", data);
  stored("own/sub/data.bin", data);
  symlinkSync(outside, join(root, "own/link.bin"));
  for (const name of ["sub/data.bin", "./sub/data.bin"]) await assertAdds(stored("own/model.onnx", external(name)));
  for (const name of ["../outside.bin", "sub/../../outside.bin", "..\\outside.bin", outside, "link.bin"])
    await refuses(stored("own/model.onnx", external(name)), /outside its folder/);
  await refuses(stored("own/model.onnx", external("lost.bin")), /has no lost\.bin/);
  await refuses(stored("own/model.onnx", external("sub/data.bin", { offset: 12 })), /truncated/);
  await refuses(external("data.bin"), /externalData/);
  await assertAdds(external("data.bin"), { externalData: { "data.bin": new Blob([data]) } });
  // Hugging Face's cache links both files into one folder of blobs.
  mkdirSync(join(root, "snapshot"));
  symlinkSync(stored("blobs/1", external("data.bin")), join(root, "snapshot/model.onnx"));
  symlinkSync(stored("blobs/2", data), join(root, "snapshot/data.bin"));
  await assertAdds(join(root, "snapshot/model.onnx"));
});

test("elements may be in the typed fields, packed or not", async () => {
  const varints = (...numbers) => Buffer.concat(numbers.map((number) => message([1, number]).subarray(1)));
  const initializers = {
    floats: { dtype: "float32", shape: [2], fields: [[4, [Float32Array.of(1.5), Float32Array.of(-2)]]] },
    longs: { dtype: "int64", shape: [2], fields: [[7, varints(-1n, 2n ** 63n - 1n)]] },
    bytes: { dtype: "int8", shape: [2], fields: [[5, [-3, 4]]] },
    halves: { dtype: "float16", shape: [1], fields: [[5, varints(0x3c00)]] },
    bools: { dtype: "bool", shape: [2], bytes: Uint8Array.of(0, 7) },
    none: { dtype: "float32", shape: [0, 2] },
  };
  const results = (await loadOnnx(onnxModel({ initializers, outputs: Object.keys(initializers) }))).forward({});
  assert.deepEqual(
    Object.values(results).map((result) => result.toFlatArray()),
    [[1.5, -2], [-1, 2n ** 63n - 1n], [-3, 4], [1], [0, 1], []],
  );
});

test("one error lists every operator and attribute that is not supported, at any depth", async () => {
  const branch = { nodes: ["b = Inner(x)"], outputs: ["b"] };
  const nodes = [
    "a = Foo(x)",
    "unused = my.domain.Bar(x)",
    node("c = If(a)", { then_branch: branch, else_branch: branch }),
    node("d = Relu(c)", { leak: 1 }),
    node("e = Pad(d)", { mode: "odd" }),
    node("y = Cast(e)", { to: 8 }),
  ];
  await refuses(
    onnxModel({ inputs: ["x"], outputs: ["y"], nodes }),
    /lacks: Foo, Inner, my\.domain\.Bar; and .*: mode = "odd" of Pad, the attribute "leak" of Relu, the type string$/,
  );
});

test("a truncated file, or another kind of file, is refused with its cause", async () => {
  const bytes = adding(m.ones([3]));
  const opsets = bytes.lastIndexOf(0x42, bytes.length - 35);
  for (let end = 1; end <= opsets; end++) await refuses(bytes.subarray(0, end), /truncated/);
  await refuses(adding(weight).subarray(0, 1e6), /truncated.*ends at byte 1000000/);
  for (const [text, pattern] of [
    ["", /empty/],
    ["version https://git-lfs.github.com/spec/v1", /Git LFS/],
    ["<!doctype html>", /HTML/],
    ["PK\x03\x04", /m\.load/],
  ])
    await refuses(Buffer.from(text), pattern);
});

test("a cycle, an absurd size and a graph past a limit are refused", async () => {
  const graph = (nodes, more) => onnxModel({ inputs: ["x"], outputs: ["y"], nodes, ...more });
  const calling = (...nodes) => ({ inputs: ["x"], outputs: ["y"], nodes });
  await refuses(graph(["a = Add(x, y)", "y = Relu(a)"]), /cycle/);
  await refuses(
    graph([node("y = If(x)", { then_branch: { outputs: ["y"] }, else_branch: { outputs: ["x"] } })]),
    /cycle/,
  );
  await refuses(
    graph(["y = local.F(x)"], { functions: { F: calling("y = local.G(x)"), G: calling("y = local.F(x)") } }),
    /cycle/,
  );
  await refuses(graph(["y = Relu(z)"]), /"z", which nothing defines/);
  await refuses(graph(["y = Relu(x)", "y = Neg(x)"]), /twice/);
  await refuses(graph(["y = Add(x)"]), /lacks its input 1/);
  await refuses(graph([`y = Relu(${"x".repeat(5000)})`]), /string past the limit/);
  await refuses(adding({ dtype: "float32", shape: [2 ** 20, 2 ** 20] }), /past the limit/);
  await refuses(
    adding({ dtype: "float32", shape: [2 ** 28], bytes: new Uint8Array(4) }),
    /needs 1073741824 bytes, but the file has 4/,
  );
  await refuses(adding({ dtype: "int64", shape: [2 ** 27], fields: [[7, 1]] }), /needs/);
  await refuses(adding({ dtype: "float32", shape: [-1] }), /negative/);
  // Each function calls the next one twice, which would come to 2⁴⁰ nodes.
  const functions = Object.fromEntries(
    Array.from({ length: 40 }, (_, at) => [`F${at}`, calling(`a = local.F${at + 1}(x)`, `y = local.F${at + 1}(a)`)]),
  );
  await refuses(
    graph(["y = local.F0(x)"], { functions: { ...functions, F40: calling("y = Neg(x)") } }),
    /past the limit/,
  );
  let nested = { outputs: ["x"] };
  for (let depth = 0; depth < 40; depth++)
    nested = { outputs: ["y"], nodes: [node("y = If(x)", { then_branch: nested, else_branch: { outputs: ["x"] } })] };
  await refuses(graph(nested.nodes), /nest past the limit/);
});
